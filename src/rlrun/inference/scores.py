"""What a policy's episodes come to, alone and beside another policy's on the same episodes."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlrun.config.schema import Config
from rlrun.core import confidence, info
from rlrun.core.confidence import Interval
from rlrun.loops.evaluation import EpisodeStats
from rlrun.runs.limits import LimitResult
from rlrun.runs.result import Match


@dataclasses.dataclass(frozen=True)
class Difference:
    """One figure of two policies.

    Attributes:
        mean: The other policy's.
        difference: The evaluated policy's, minus that.
        interval: The 95% confidence interval of the difference. None with too few episodes.
    """

    mean: float
    difference: float
    interval: Interval | None

    @property
    def sign(self) -> int:
        """0 unless the interval shows which is higher."""
        return (self.interval[0] > 0) - (self.interval[1] < 0) if self.interval else 0


@dataclasses.dataclass(frozen=True)
class Comparison(Difference):
    """The `Difference` in return to another policy, which has played the same episodes.

    Attributes:
        policy: The other policy's name.
        returns: Its return in each episode.
        won: The share of episodes in which the evaluated policy earned more.
        lost: The share in which it earned less.
        worst_tenth: The mean return of each policy's own worst tenth of episodes.
        info: For each number in the env's `info`, its last value, in episodes where both had one.
        info_sum: Likewise, its sum over an episode.
        success_rate: None if the env reports no success.
        limits: How the other policy stands to the limits.
    """

    policy: str
    returns: list[float]
    won: float
    lost: float
    worst_tenth: Difference
    info: dict[str, Difference]
    info_sum: dict[str, Difference]
    success_rate: Difference | None
    limits: dict[str, LimitResult]

    def figures(self) -> dict[str, Difference]:
        """Each difference, under a label for people."""
        found: dict[str, Difference] = {"return": self, "return, worst tenth": self.worst_tenth}
        if self.success_rate:
            found["success rate"] = self.success_rate
        for key, total in self.info_sum.items():
            if key not in info.SUCCESS_KEYS:
                found[f"{key}, summed"] = total
                found |= {f"{key}, at the end": self.info[key]} if key in self.info else {}
        return found


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """The result of `rlrun.evaluate`, and the fields of `rlrun eval --json`.

    Attributes:
        mean: The mean return.
        interval: Its 95% confidence interval. None for a single episode.
        std: The standard deviation of the returns.
        worst_tenth: The mean of the lowest tenth of the returns.
        returns: The return of each episode.
        lengths: The steps of each episode.
        cut: How many episodes `eval.max_steps` ended.
        step: The steps that the agent had trained for.
        info: For each number in the env's `info`, the mean of its last value in an episode.
        info_sum: Likewise, the mean of its sum over an episode.
        success_rate: From `info["is_success"]` or `info["success"]`. None if there is neither.
        agent_returns: For a team, each agent's mean return. `mean` is the mean of these.
        limits: For each key in `limits`, how these episodes stand to it.
        against: The comparison with another policy, if one was named.
        opponents: In a turn-based game, the `wins`, `draws`, `losses`, `mean` and `interval`
            against each. The other fields are of the games against random play, or `against`.
        vary: One more evaluation for each combination of the values that were varied.
        varied: In each of those, its values by their keys.
    """

    mean: float
    interval: Interval | None
    std: float
    worst_tenth: float
    returns: list[float]
    lengths: list[int]
    cut: int
    step: int
    info: dict[str, float]
    info_sum: dict[str, float]
    success_rate: float | None
    agent_returns: dict[str, float]
    limits: dict[str, LimitResult]
    against: Comparison | None = None
    opponents: dict[str, Match] = dataclasses.field(default_factory=dict)
    vary: list["Evaluation"] = dataclasses.field(default_factory=list)
    varied: dict[str, Any] = dataclasses.field(default_factory=dict)


def evaluation_of(stats: EpisodeStats, config: Config, step: int) -> Evaluation:
    returns = np.asarray(stats.returns, float)
    totals, wanted = stats.info_totals(), config.log.info
    means = info.means(totals, len(returns), info.keys_to_log([], totals, wanted), wanted)

    def under(prefix: str) -> dict[str, float]:
        return {
            name.removeprefix(prefix): x for name, x in means.items() if name.startswith(prefix)
        }

    return Evaluation(
        mean=returns.mean().item(),
        interval=confidence.of_mean(returns),
        std=returns.std().item(),
        worst_tenth=confidence.worst_tenth(returns).item(),
        returns=returns.tolist(),
        lengths=stats.lengths.tolist(),
        cut=int(stats.running.sum()),
        step=step,
        info=under(info.LAST),
        info_sum=under(info.SUM),
        success_rate=means.get("success_rate"),
        agent_returns=under("return/"),
        limits={key: each.judge(stats.sums(key)) for key, each in config.limits_by_key.items()},
    )


def comparison_of(
    ours: EpisodeStats, theirs: EpisodeStats, name: str, config: Config
) -> Comparison:
    first, second = (evaluation_of(stats, config, 0) for stats in (ours, theirs))
    keys = list(first.info_sum | second.info_sum)

    def column(total: str) -> NDArray[Any]:
        """`[policy, episode]`."""
        return np.array([s.info.get(total, 0 * s.returns) for s in (ours, theirs)], float)

    both_gave = {key: column(info.COUNT + key).all(axis=0) for key in keys}
    flags = (key for key in info.SUCCESS_KEYS if column(info.COUNT + key).any())
    gains = np.subtract(first.returns, second.returns)
    return Comparison(
        **vars(_paired(np.array([first.returns, second.returns]))),
        policy=name,
        returns=second.returns,
        won=(gains > 0).mean().item(),
        lost=(gains < 0).mean().item(),
        worst_tenth=Difference(
            second.worst_tenth,
            first.worst_tenth - second.worst_tenth,
            confidence.of_worst_tenths(first.returns, second.returns),
        ),
        info={k: _paired(column(info.LAST + k)[:, n]) for k, n in both_gave.items() if n.any()},
        info_sum={key: _paired(column(info.SUM + key)) for key in keys},
        success_rate=next((_paired(column(info.LAST + flag)) for flag in flags), None),
        limits=second.limits,
    )


def _paired(values: NDArray[Any]) -> Difference:
    ours, theirs = values
    gains = ours - theirs
    return Difference(theirs.mean().item(), gains.mean().item(), confidence.of_mean(gains))
