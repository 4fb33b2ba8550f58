"""Judging a team whose returns cancel out, as in a zero-sum game.

Its mean return is the same whatever is learnt, and one side's falls as the other learns. So each
agent is also evaluated among others that play at random, who stay the same all through a run.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlrun.core import info
from rlrun.loops.evaluation import Dims, EpisodeStats
from rlrun.loops.reports import raise_fault
from rlrun.runs.evidence import Evidence, Returns
from rlrun.runs.result import Side
from rlrun.spaces.signature import Spaces
from rlrun.spaces.team import Team

NEARLY, EXACTLY = 0.1, 1e-8
"""Returns cancel out if their sum has this share of the variance that independent ones give it."""

ENOUGH_EPISODES = 10
"""Fewer may nearly cancel out by chance."""

AgainstRandom = dict[str, NDArray[Any]]
"""For each agent, its return in each episode in which the others have played at random."""


def add_random_play(evidence: Evidence, rounds: Sequence[EpisodeStats], spaces: Spaces) -> None:
    if len(spaces.agents) < 2:
        return
    returns = np.hstack([agent_returns(stats, spaces) for stats in rounds])
    evidence.sides = {
        str(name): Evidence(random=Returns.of(own))
        for name, own in zip(spaces.agents, returns, strict=True)
    }
    share = NEARLY if returns.shape[1] >= ENOUGH_EPISODES else EXACTLY
    evidence.is_game = _cancel_out(returns - returns.mean(axis=1, keepdims=True), share)


def against_random(
    evidence: Evidence, stats: EpisodeStats, spaces: Spaces, play: Callable[[Dims], EpisodeStats]
) -> AgainstRandom:
    """Empty but for a game. `play` evaluates with the flagged action dimensions drawn at random."""
    if evidence.sides and not evidence.is_game:  # Random play may have ended only in draws.
        random = [[side.random.mean] for side in evidence.sides.values() if side.random]
        evidence.is_game = _cancel_out(agent_returns(stats, spaces) - random, EXACTLY)
    if not evidence.is_game:
        return {}
    found = {}
    for agent, name in enumerate(evidence.sides):
        played = play(tuple(Team.of(spaces).owners != agent))
        raise_fault(played.faults, spaces, f"as {name} played among random others")
        found[name] = agent_returns(played, spaces)[agent]
    return found


def scores(stats: EpisodeStats, found: AgainstRandom) -> NDArray[Any]:
    """What models are ranked by, for each episode."""
    return np.asarray(np.mean(list(found.values()), axis=0) if found else stats.returns, float)


def metrics(found: AgainstRandom) -> dict[str, float]:
    means = {f"eval/against_random/{name}": own.mean().item() for name, own in found.items()}
    return {"eval/against_random": sum(means.values()) / len(means), **means} if found else {}


def sides(evidence: Evidence) -> dict[str, Side]:
    """For a run's result."""
    chosen = evidence.chosen.metrics if evidence.chosen else {}
    return {
        name: Side(
            against_random=chosen.get(f"eval/against_random/{name}", side.evaluations[-1].mean),
            random_return=side.random.mean,
        )
        for name, side in evidence.sides.items()
        if side.evaluations and side.random
    }


def agent_returns(stats: EpisodeStats, spaces: Spaces) -> NDArray[Any]:
    """`[agent, episode]`."""
    return np.array([stats.sums(f"{info.AGENT_RETURN}{name}") for name in spaces.agents])


def _cancel_out(deviations: NDArray[Any], share: float) -> bool:
    return bool((deviations.sum(axis=0) ** 2).sum() < share * (deviations**2).sum())
