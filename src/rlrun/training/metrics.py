"""From a loop's reports and from evaluations to the lines of a run's log."""

import jax
import numpy as np

from rlrun.agent import Agent
from rlrun.config.schema import Config
from rlrun.core import info
from rlrun.core.clock import Step
from rlrun.core.metrics import EPISODE_METRICS, EVIDENCE, FAULTS, RESTARTS
from rlrun.envs.curriculum import curriculum_of
from rlrun.loops.evaluation import EpisodeStats
from rlrun.loops.reports import Reports
from rlrun.runs.checkpoint import Counters

_schedules = jax.jit(Agent.schedules)


def first_fault(reports: Reports) -> int | None:
    """The index of the first report with a fault or a loss that is not finite."""
    faulty = np.any([*(reports[name] for name in FAULTS), ~np.isfinite(reports["loss"])], axis=0)
    return int(faulty.argmax()) if faulty.any() else None


def accumulate(counters: Counters, reports: Reports) -> None:
    counters.updates += int(reports["updates"].sum(dtype=float))
    counters.episodes += int(reports["episodes"].sum(dtype=float))
    counters.env_restarts += int(np.sum(reports.get(RESTARTS, 0)))
    for name in sorted(reports.keys() - {*FAULTS, *EVIDENCE, RESTARTS}):
        # In order, so that the rounding does not depend on where the loop paused.
        running = np.cumsum(np.concatenate([[counters.sums.get(name, 0.0)], reports[name]]))
        counters.sums[name] = float(running[-1])


def train_metrics(counters: Counters, agent: Agent, config: Config, step: int) -> dict[str, float]:
    """The means since the last line, the schedules' present values, and the totals."""
    sums = {name: x for name, x in counters.sums.items() if not name.startswith(info.PREFIXES)}
    metrics = {}
    episodes, updates = sums.pop("episodes"), sums.pop("updates")
    for name, total in sorted(sums.items()):
        if count := episodes if name in EPISODE_METRICS else updates:
            metrics[name] = total / count
    for name, value in _schedules(agent, Step.at(step)).items():
        metrics[name] = float(str(np.float32(value)))  # 0.05, not 0.05000000074505806.
    metrics |= _info_means(counters, counters.sums, episodes, config)
    metrics |= {f"env/{each.name}": each.at(step) for each in curriculum_of(config.env.schedule)}
    metrics |= {"episodes": counters.episodes, "updates": counters.updates}
    if config.env.manager != "jax" and not config.train.offline:
        metrics[RESTARTS] = counters.env_restarts
    return {f"train/{name}": value for name, value in metrics.items()}


def eval_metrics(stats: EpisodeStats, counters: Counters, config: Config) -> dict[str, float]:
    means = _info_means(counters, stats.info_totals(), len(stats.returns), config)
    return {
        "eval/return": float(np.mean(stats.returns, dtype=float)),
        "eval/std": float(np.std(stats.returns, dtype=float)),
        "eval/length": float(np.mean(stats.lengths)),
        "eval/cut": int(stats.running.sum()),
        **{f"eval/{name}": value for name, value in means.items()},
    }


def _info_means(
    counters: Counters, totals: info.Totals, episodes: float, config: Config
) -> dict[str, float]:
    counters.info_keys = info.keys_to_log(counters.info_keys, totals, config.log.info)
    return info.means(totals, episodes, counters.info_keys, config.log.info)
