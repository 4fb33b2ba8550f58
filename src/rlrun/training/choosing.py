"""Choosing the model that a run hands over: its last weights, its best seen or their average."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from rlrun.actor import Deployed
from rlrun.config.limits import Limit
from rlrun.config.schema import Config
from rlrun.core import confidence, trees
from rlrun.loops.evaluation import EpisodeStats, Series
from rlrun.loops.evaluators import Episodes

RECENCY = 9
"""In the average, weights count as their step to this power: mostly the last tenth of a run."""

STEPS_SHARE = 0.25
"""Without limits, no round starts once the choice has taken this share of the run's steps."""

CLEAR = 2.5
"""The standard errors by which a candidate must fall short to be dropped before the end."""


class Played(NamedTuple):
    """A candidate's episodes so far."""

    stats: EpisodeStats
    scores: NDArray[Any]

    def then(self, more: "Played") -> "Played":
        scores = np.append(self.scores, more.scores)
        return Played(EpisodeStats.join([self.stats, more.stats], len(scores)), scores)


def excess(stats: EpisodeStats, limits: Mapping[str, Limit], errors: float = 0) -> float:
    """Over the limit that is passed furthest, as in `Limit.excess`. 0 if all hold."""
    return max([0, *(limit.excess(stats.sums(key), errors) for key, limit in limits.items())])


def averaged(average: Deployed | None, latest: Deployed, count: int) -> Deployed:
    """The average of `count` weights, with the `latest` (Shamir and Zhang 2013), on the host."""
    share = (RECENCY + 1) / (RECENCY + count)

    def mixed(mean: Any, new: Any) -> Any:
        if trees.is_key(new):
            return jnp.array(new)
        new = np.array(new)  # A copy, since training goes on in the same memory.
        is_mixed = count > 1 and jnp.issubdtype(new.dtype, jnp.floating)
        return np.asarray(mean + share * (new - mean), new.dtype) if is_mixed else new

    return trees.each(mixed, latest if average is None else average, latest)


def choose(names: Sequence[str], play: Callable[[str, Episodes], Played], config: Config) -> str:
    """All play the same episodes, in rounds, while the choice is open. The first wins a tie."""
    limits, played, steps = config.limits_by_key, dict[str, Played](), 0
    most = config.eval.limit_episodes if limits else config.eval.choice_episodes
    for numbers in Episodes(Series.CHOICE, range(most)).rounds(config.eval.episodes):
        if len(names) == 1 or (steps > STEPS_SHARE * config.total_steps and not limits):
            break
        for name in names:
            latest = play(name, Episodes(Series.CHOICE, numbers))
            played[name] = played[name].then(latest) if name in played else latest
            steps += latest.stats.lengths.sum()
        names = _still_open({name: played[name] for name in names}, limits)

    def rank(name: str) -> tuple[int, float, float]:
        """One that only just keeps a limit may not keep it on other episodes."""
        stats, scores = played[name]
        sureness = sum(not excess(stats, limits, errors) for errors in (1, 2))
        return sureness, -excess(stats, limits), scores.mean()

    return names[0] if len(names) == 1 else max(names, key=rank)


def _still_open(played: Mapping[str, Played], limits: Mapping[str, Limit]) -> list[str]:
    # A rare cost shows in few episodes, so it takes many to be sure that a limit holds.
    if limits and min(len(each.scores) for each in played.values()) < 100:
        return list(played)
    may_hold = [name for name, each in played.items() if not excess(each.stats, limits, -CLEAR)]
    if not may_hold:
        return [min(played, key=lambda name: excess(played[name].stats, limits))]
    safe = [each for each in played.values() if not excess(each.stats, limits, CLEAR)]

    def is_beaten(own: Played) -> bool:
        gains = (other.scores - own.scores for other in safe)
        return any(gain.mean() > CLEAR * confidence.standard_error(gain) for gain in gains)

    return [name for name in may_hold if not is_beaten(played[name])]
