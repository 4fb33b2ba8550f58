"""Gathering the evidence on a run's health from its reports, its log and its evaluations."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from rlrun.loops.evaluation import EpisodeStats
from rlrun.loops.reports import Reports
from rlrun.runs.checkpoint import Counters
from rlrun.runs.evidence import Evidence, Returns
from rlrun.spaces.signature import Spaces
from rlrun.training import games

RECENT_EPISODES = 100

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


def add_evaluation(evidence: Evidence, episode_returns: ArrayLike) -> None:
    returns = Returns.of(episode_returns)
    evidence.evaluations = [*evidence.evaluations[-1:], returns]
    if evidence.best is None or returns.mean >= evidence.best.mean:
        evidence.best = returns


def add_random_play(
    evidence: Evidence, play: Callable[[int], Sequence[EpisodeStats]], run: int, spaces: Spaces
) -> None:
    """`play(round)` gives each run's episodes. It adds nothing after a NaN or another fault."""
    rounds, returns, steps = list[EpisodeStats](), list[float](), 0
    for number in range(RANDOM_ROUNDS):
        rounds.append(stats := play(number)[run])
        if any(stats.faults.values()):
            return
        returns, steps = [*returns, *stats.returns], steps + stats.lengths.sum()
        if len(returns) >= RANDOM_EPISODES or steps >= RANDOM_STEPS:
            break
    evidence.random = Returns.of(returns)
    games.add_random_play(evidence, rounds, spaces)
