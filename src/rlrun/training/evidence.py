"""Gathering the evidence on a run's health from its reports, its log and its evaluations."""

from collections.abc import Mapping

import jax
import numpy as np
from numpy.typing import ArrayLike

from rlrun.assembly.build import Setup
from rlrun.core.text import number
from rlrun.loops.evaluation import EpisodeStats, Series
from rlrun.loops.evaluators import Episodes, Play
from rlrun.loops.reports import Reports
from rlrun.runs.checkpoint import Counters
from rlrun.runs.evidence import Chosen, Evidence, Returns
from rlrun.runs.result import Match
from rlrun.spaces.signature import Spaces
from rlrun.training import choosing, zero_sum

RECENT_EPISODES = RECORDS = 100

LEAST_ACTIONS, SAME_ACTION = 50, 0.02
"""So many actions count as constant if they differ by less, where a Box is from -1 to 1."""

RANDOM_ROUNDS, RANDOM_EPISODES, RANDOM_STEPS = 10, 100, 2000
"""Random play is repeated, an evaluation's worth at a time, until it reaches one of these."""


def of_unwatched_steps(counters: Counters) -> Evidence:
    """For a checkpoint that holds none. Its steps get the benefit of the doubt."""
    return Evidence(has_seen_reward=True, has_truncated=True, lr_sum=1, kl_sum=counters.updates)


def add_reports(evidence: Evidence, reports: Reports) -> None:
    def largest_mean(name: str, count: str) -> float:
        return float(np.max(reports[name] / np.maximum(reports[count], 1), initial=0))

    evidence.has_seen_reward = evidence.has_seen_reward or bool(reports["rewards"].any())
    evidence.has_truncated |= bool(reports["truncations"].any())
    evidence.longest = max(evidence.longest, largest_mean("length", "episodes"))
    largest = largest_mean("largest_reward", "updates")
    evidence.largest_reward = max(evidence.largest_reward, largest)


def add_log(evidence: Evidence, row: Mapping[str, float]) -> None:
    """`row` is a line of `train/` metrics."""
    row = {name.removeprefix("train/"): value for name, value in row.items()}
    episodes, updates = (row[n] - evidence.latest.get(n, 0) for n in ("episodes", "updates"))
    # The rate may decay to 0 within a line, so the one at its start counts.
    evidence.lr_sum += updates * max(row.get("lr", 0), evidence.latest.get("lr", 0))
    evidence.kl_sum += updates * row.get("kl", 0)
    if "return" in row:
        before = evidence.training or Returns(0, 0, 0)
        kept = min(before.episodes, max(RECENT_EPISODES - episodes, 0))
        mean = (kept * before.mean + episodes * row["return"]) / (kept + episodes)
        evidence.training = Returns(mean, 0, int(kept + episodes))
    evidence.latest |= row


def add_evaluation(evidence: Evidence, step: int, episode_returns: ArrayLike) -> None:
    returns = Returns.of(episode_returns)
    evidence.evaluations = [*evidence.evaluations[-1:], returns]
    if evidence.best is None or returns.mean > evidence.best.mean:
        evidence.records = [*evidence.records[-RECORDS:], (step, returns)]
    if evidence.best is None or returns.mean >= evidence.best.mean:
        evidence.best = returns


def add_random_play(evidence: Evidence, play: Play, setup: Setup) -> None:
    """It adds nothing after a NaN or another fault."""
    count, spaces = setup.config.eval.episodes, setup.agent.spaces
    rounds, returns, steps = list[EpisodeStats](), list[float](), 0
    wanted = Episodes(Series.REPORT, range(RANDOM_ROUNDS * count), (True,) * spaces.action_dims)
    for numbers in wanted.rounds(count):
        rounds.append(stats := play(wanted._replace(numbers=numbers)))
        if any(stats.faults.values()):
            return
        returns, steps = [*returns, *stats.returns], steps + stats.lengths.sum()
        if len(returns) >= RANDOM_EPISODES or steps >= RANDOM_STEPS:
            break
    evidence.random = Returns.of(returns)
    played = EpisodeStats.join(rounds, len(returns))
    evidence.random_breaks_limits = choosing.excess(played, setup.config.limits_by_key) > 0
    zero_sum.add_random_play(evidence, rounds, spaces)


def add_choice(
    evidence: Evidence,
    setup: Setup,
    name: str,
    stats: EpisodeStats,
    last: EpisodeStats,
    metrics: dict[str, float],
    opponents: dict[str, Match],
) -> None:
    """`stats` are the chosen model's, and `last` those of the last weights."""
    limits = {key: each.judge(stats.sums(key)) for key, each in setup.config.limits_by_key.items()}
    returns, last_return = Returns.of(stats.returns), Returns.of(last.returns).mean
    constant = _constant_action(stats, setup.agent.spaces)
    evidence.chosen = Chosen(name, returns, last_return, metrics, limits, constant, opponents)


def _constant_action(stats: EpisodeStats, spaces: Spaces) -> str | None:
    lowest, highest = stats.lowest_action.min(axis=0), stats.highest_action.max(axis=0)
    if spaces.box:  # Beyond its bounds, every action is the same to the env.
        bounded = np.pad(spaces.box.has_bounds(), (spaces.discrete_dims, 0))
        lowest, highest = (np.where(bounded, np.clip(x, -1, 1), x) for x in (lowest, highest))
    if stats.lengths.sum() < LEAST_ACTIONS or (highest - lowest > SAME_ACTION).any():
        return None
    action = spaces.action.decode(lowest.astype(spaces.blank_action().dtype))
    return ", ".join(number(x) for leaf in jax.tree.leaves(action) for x in np.ravel(leaf).tolist())
