"""`rlrun eval`: evaluate a checkpoint's agent, or a function."""

import dataclasses
import logging
from contextlib import closing

import jax
import numpy as np

from rlrun.assembly.envs import gymnasium_factory
from rlrun.config.validate import eval_env
from rlrun.core import info
from rlrun.envs.python.sync import SyncVectorEnv
from rlrun.inference.evaluation import cut_notice, open_evaluator
from rlrun.inference.loading import LoadedRun
from rlrun.inference.recording import Run, play_episode
from rlrun.loops.evaluation import EpisodeStats
from rlrun.loops.reports import raise_fault
from rlrun.system import runtime

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """The result of `rlrun.evaluate`, and the fields of `rlrun eval --json`.

    Attributes:
        mean: The mean return.
        std: The standard deviation of the returns.
        returns: The return of each episode.
        lengths: The steps of each episode.
        cut: How many episodes `eval.max_steps` ended.
        step: The steps that the agent had trained for.
        info: For each number in the env's `info`, the mean of its last value in an episode.
        info_sum: Likewise, the mean of its sum over an episode.
        success_rate: From `info["is_success"]` or `info["success"]`. None if there is neither.
        agent_returns: For a team, each agent's mean return. `mean` is the mean of these.
    """

    mean: float
    std: float
    returns: list[float]
    lengths: list[int]
    cut: int
    step: int
    info: dict[str, float]
    info_sum: dict[str, float]
    success_rate: float | None
    agent_returns: dict[str, float] = dataclasses.field(default_factory=dict)


def evaluate(run: Run, render: bool = False) -> Evaluation:
    """The env and the seed alone fix the episodes, whichever policy plays them."""
    if isinstance(run, LoadedRun) and not render:
        stats = _play_agent(run)
    else:
        stats = _play_one_by_one(run, render)
    raise_fault(stats.faults, run.spaces, "in the evaluation")
    if cut := int(stats.running.sum()):
        log.warning(cut_notice(cut, run.config.eval.max_steps))
    returns = np.asarray(stats.returns, float)
    totals, wanted = stats.info_totals(), run.config.log.info
    means = info.means(totals, len(returns), info.keys_to_log([], totals, wanted), wanted)

    def under(prefix: str) -> dict[str, float]:
        return {
            name.removeprefix(prefix): x for name, x in means.items() if name.startswith(prefix)
        }

    return Evaluation(
        mean=returns.mean().item(),
        std=returns.std().item(),
        returns=returns.tolist(),
        lengths=stats.lengths.tolist(),
        cut=cut,
        step=run.step,
        info=under(info.LAST),
        info_sum=under(info.SUM),
        success_rate=means.get("success_rate"),
        agent_returns=under("return/"),
    )


def _play_agent(run: LoadedRun) -> EpisodeStats:
    devices = runtime.devices(run.config.device)
    with (
        jax.default_device(devices[0]),
        closing(open_evaluator([run.setup], devices, run.deployed, lambda: None)) as evaluator,
    ):
        return evaluator([run.deployed], run.step)[0]


def _play_one_by_one(run: Run, render: bool) -> EpisodeStats:
    env, episodes = eval_env(run.config), run.config.eval.episodes
    factory = gymnasium_factory(env, prefer_gymnasium=render or env.manager != "jax")
    factory = factory.live() if render else factory
    with closing(SyncVectorEnv(factory, run.spaces, range(1))) as envs:
        played = [play_episode(run, envs, number, lambda _: None) for number in range(episodes)]
    return EpisodeStats.join(played, episodes)
