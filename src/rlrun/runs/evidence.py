"""What a run has shown so far about its health. It is saved with each checkpoint."""

import math

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from rlrun.runs.limits import LimitResult
from rlrun.runs.result import Estimate, Match


class Returns(msgspec.Struct, frozen=True):
    """The returns of some episodes."""

    mean: float
    std: float
    episodes: int

    @staticmethod
    def of(returns: ArrayLike) -> "Returns":
        values = np.asarray(returns, float)
        return Returns(values.mean().item(), values.std().item(), len(values))

    def beats(self, other: "Returns", errors: float = 2) -> bool:
        """Whether its mean is higher by more than this many standard errors."""
        variance = sum(each.std**2 / max(each.episodes - 1, 1) for each in (self, other))
        return self.mean - other.mean > errors * math.sqrt(variance) + 1e-6 * abs(other.mean)


class Chosen(msgspec.Struct):
    """The model that a run has handed over, as it played on fresh episodes."""

    name: str
    returns: Returns
    last_return: float
    metrics: dict[str, float]
    limits: dict[str, LimitResult]
    constant_action: str | None
    """The action, in words, if it always takes the same one."""
    opponents: dict[str, Match] = {}


class Evidence(msgspec.Struct):
    """What the checks of a run's health judge.

    Attributes:
        random: The returns of random play, once they are measured.
        evaluations: The latest two.
        best: The best evaluation.
        records: The step and the returns of each evaluation that was better than all before it.
        chosen: Set as the run ends. An extended run chooses again.
        estimate: Likewise, for an offline run with no env.
        training: The latest training episodes. Their spread is not known.
        latest: The latest value of each training metric.
        has_seen_reward: Whether the env has paid anything but 0. None: not known.
        has_truncated: Whether a time limit has ended an episode.
        longest: The length of the longest episode.
        largest_reward: The largest absolute reward, as the learner saw it.
        lr_sum: The learning rate, summed over the updates.
        kl_sum: The policy's KL divergence, summed over the updates.
        sides: For each agent of a team: its `random` return and, in a game, its `evaluations` and
            its `best` among others that play at random.
        is_game: Whether the agents' returns cancel out, so that their mean says nothing.
        random_breaks_limits: Whether random play passes any of the run's limits.
    """

    random: Returns | None = None
    evaluations: list[Returns] = []
    best: Returns | None = None
    records: list[tuple[int, Returns]] = []
    chosen: Chosen | None = None
    estimate: Estimate | None = None
    training: Returns | None = None
    latest: dict[str, float] = {}
    has_seen_reward: bool | None = None
    has_truncated: bool = False
    longest: float = 0.0
    largest_reward: float = 0.0
    lr_sum: float = 0.0
    kl_sum: float = 0.0
    sides: dict[str, "Evidence"] = {}
    is_game: bool = False
    random_breaks_limits: bool = False
