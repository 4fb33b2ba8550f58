"""All that a run measures of its policy: while it trains, for its limits, and at its end."""

import logging
from collections.abc import Callable, Mapping

import numpy as np
from numpy.linalg import LinAlgError

from rlrun.actor import Deployed
from rlrun.core import trees
from rlrun.core.errors import RunError, UsageError
from rlrun.inference.evaluation import cut_notice
from rlrun.inference.matches import EARLIER
from rlrun.loops.evaluation import Dims, EpisodeStats, Series
from rlrun.loops.evaluators import Episodes, Play
from rlrun.loops.reports import raise_fault
from rlrun.runs.result import Estimate
from rlrun.training import choosing, evidence, lagrangian, metrics, opponents, zero_sum
from rlrun.training.checkpoints import Rank, best_rank, require_finite
from rlrun.training.run import TrainingRun

log = logging.getLogger(__name__)


def measure_what_is_due(run: TrainingRun, play: Play, close_envs: Callable[[], None]) -> None:
    counters = run.counters
    if run.average_is_due():
        counters.averaged, counters.averaged_step = counters.averaged + 1, run.step
        run.average = choosing.averaged(run.average, run.deployed(), counters.averaged)
    if run.multipliers_are_due():
        _update_multipliers(run, play)
    if run.random_play_is_due():
        try:
            evidence.add_random_play(counters.evidence, play, run.setup)
        except (RunError, UsageError) as error:
            log.warning(f"The return of random play is not known. {error}")
            close_envs()
    if run.eval_is_due():
        _evaluate(run, play)


def candidates(run: TrainingRun) -> dict[str, Deployed]:
    """The distinct models that it may hand over."""
    last = run.deployed()
    found = {"last": last, "average": run.average if run.counters.averaged > 1 else None}
    found["best"] = run.checkpoints.best_before(run.step, last)
    return {name: model for name, model in found.items() if model is not None}


def hand_over(run: TrainingRun, models: Mapping[str, Deployed], plays: Mapping[str, Play]) -> None:
    """Choose on episodes set aside for that, and then score the choice on yet others."""

    def play(name: str, episodes: Episodes) -> choosing.Played:
        stats, sides = _play(run, plays[name], episodes)
        return choosing.Played(stats, zero_sum.scores(stats, sides))

    if run.opponents and not run.config.limits:
        name = opponents.choose(run, models, plays)
    else:
        name = choosing.choose(list(models), play, run.config)
    fresh = Episodes(Series.REPORT, range(run.config.report_episodes))
    stats, sides = _play(run, plays[name], fresh)
    last = _play(run, plays["last"], fresh)[0]
    found = metrics.eval_metrics(stats, run.counters, run.config) | zero_sum.metrics(sides)
    matches = opponents.matches(run, plays[name], fresh)
    found |= opponents.metrics(matches)
    evidence.add_choice(run.counters.evidence, run.setup, name, stats, last, found, matches)
    run.chosen_model = models[name]


def estimate_from_logs(run: TrainingRun) -> None:
    from rlrun.inference import from_logs  # SciPy is slow to import.

    agent, data = run.setup.agent, run.config.expert.data_path or ""
    try:
        found = from_logs.of_agent(agent, run.deployed(), run.step, run.config, data, None)
    except (UsageError, MemoryError, LinAlgError) as error:
        # Logs to learn from need no rewards and no whole episodes.
        found = Estimate(False, str(error))
    run.counters.evidence.estimate = found


def _evaluate(run: TrainingRun, play: Play) -> None:
    config, counters = run.config, run.counters
    series = Series.TRAINING if config.chooses else Series.REPORT
    stats, sides = _play(run, play, episodes := Episodes(series, range(config.eval.episodes)))
    if run.opponents and EARLIER in config.eval.opponents:
        run.earlier, run.evaluated = run.evaluated, trees.each(np.array, run.deployed())
    matches = opponents.matches(run, play, episodes)
    found = metrics.eval_metrics(stats, counters, config)
    found |= zero_sum.metrics(sides) | opponents.metrics(matches)
    if found["eval/cut"] and not run.log.latest.get("eval/cut"):
        log.warning(cut_notice(int(found["eval/cut"]), config.eval.max_steps))
    # A key that these episodes lack must not keep an earlier evaluation's value.
    run.log.latest = {k: v for k, v in run.log.latest.items() if not k.startswith("eval/info")}
    run.log.write(run.step, found)
    evidence.add_evaluation(counters.evidence, run.step, stats.returns)
    for name, returns in sides.items():
        evidence.add_evaluation(counters.evidence.sides[name], run.step, returns)
    counters.eval_step, counters.eval_return = run.step, found["eval/return"]
    counters.eval_excess = choosing.excess(stats, config.limits_by_key)
    if not config.limits:  # These few episodes never change, and may all be cheap.
        score = found.get("eval/against_random", found["eval/return"])
        _keep_if_best(run, stats, opponents.score(matches) if matches else score)
    run.callbacks.notify("on_evaluation")


def _update_multipliers(run: TrainingRun, play: Play) -> None:
    config, spaces, multipliers = run.config, run.setup.agent.spaces, run.counters.multipliers
    require_finite(run.deployed(), run.step)
    stats = play(lagrangian.episodes_at(run.step, config, spaces.action_dims))
    raise_fault(stats.faults, spaces, f"as the limits were checked at step {run.step}")
    row: dict[str, float] = {}
    for key, limit in config.limits_by_key.items():
        if before := multipliers.get(key):
            new = lagrangian.next_multiplier(before, key, limit, stats, config, run.step)
        else:
            new = lagrangian.first_multiplier(key, limit, stats, config.lagrangian.gain)
        multipliers[key] = new
        row |= {f"cost/{key}": stats.sums(key).mean().item(), f"multiplier/{key}": new.value}
    run.counters.multipliers_step = run.step
    if run.step:
        run.log.write(run.step, row)
        _keep_if_best(run, stats, stats.returns.mean().item())


def _keep_if_best(run: TrainingRun, stats: EpisodeStats, score: float) -> None:
    excess = choosing.excess(stats, run.config.limits_by_key, errors=1)
    # Of equal scores the later wins, since it has trained for longer.
    if (best := best_rank(run.counters)) is None or Rank(-excess, score) >= best:
        run.counters.best_excess, run.counters.best_eval_return = excess, score
        run.checkpoints.save_if_best(run.header(), run.deployed(), Rank(-excess, score))


def _play(
    run: TrainingRun, play: Play, episodes: Episodes
) -> tuple[EpisodeStats, zero_sum.AgainstRandom]:
    require_finite(run.deployed(), run.step)
    stats, spaces = play(episodes), run.setup.agent.spaces
    raise_fault(stats.faults, spaces, f"in the evaluation at step {run.step}")

    def among_random(dims: Dims) -> EpisodeStats:
        return play(episodes._replace(random_dims=dims))

    return stats, zero_sum.against_random(run.counters.evidence, stats, spaces, among_random)
