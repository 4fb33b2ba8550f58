"""`limits`: bounds on an episode's undiscounted sum of a number in the env's `info`."""

from typing import Any, NamedTuple, TypedDict

import numpy as np
from numpy.typing import NDArray

from rlrun.core import confidence
from rlrun.core.text import number, span

ROUNDING = 1e-5
"""A sum in float32 may pass a limit by this share, where the exact sum only meets it."""


class LimitResult(TypedDict):
    """How a model stands to one limit.

    Attributes:
        limit: The bound on an episode's sum.
        mean: The mean of those sums.
        interval: Its 95% confidence interval. None for a single episode.
        share_over: The share of episodes whose sum passes the limit.
        share_interval: Its 95% confidence interval.
        share_allowed: The bound on that share. None if the limit is on the mean.
        holds: Whether the measured mean, or share, is within its bound.
    """

    limit: float
    mean: float
    interval: list[float] | None
    share_over: float
    share_interval: list[float]
    share_allowed: float | None
    holds: bool


class Limit(NamedTuple):
    """On the mean over episodes or, with a `share`, on all but that share of them."""

    max: float
    share: float | None = None

    def is_passed_by(self, sums: Any) -> Any:
        return sums > self.max + ROUNDING * abs(self.max)

    def excess(self, sums: NDArray[np.float64], errors: float = 0) -> float:
        """How far the figure and this many standard errors pass its bound, as a share of that."""
        if self.share is None:
            figures, bound = sums - ROUNDING * abs(self.max), self.max
        else:
            figures, bound = self.is_passed_by(sums), self.share
        margin = errors * confidence.standard_error(figures) if errors else 0
        return float(np.mean(figures) + margin - bound) / (abs(bound) or 1)

    def judge(self, sums: NDArray[np.float64]) -> LimitResult:
        over, interval = self.is_passed_by(sums), confidence.of_mean(sums)
        return LimitResult(
            limit=self.max,
            mean=sums.mean().item(),
            interval=interval and list(interval),
            share_over=over.mean().item(),
            share_interval=list(confidence.of_share(over)),
            share_allowed=self.share,
            holds=self.excess(sums) <= 0,
        )


def is_clearly_broken(found: LimitResult) -> bool:
    """By more than chance explains."""
    if (allowed := found["share_allowed"]) is not None:
        return found["share_interval"][0] > allowed
    return not found["holds"] and (found["interval"] or [found["mean"]])[0] > found["limit"]


def describe(key: str, found: LimitResult) -> str:
    mean, limit = number(found["mean"]), number(found["limit"])
    if found["interval"]:
        mean += f" (95% interval {span(found['interval'])})"
    over = f"{found['share_over']:.1%} of episodes"
    if (allowed := found["share_allowed"]) is None:
        return f"{key} averages {mean} against a limit of {limit}, which {over} exceed"
    low, high = found["share_interval"]
    return (
        f"{key} exceeds {limit} in {over} (95% interval {low:.1%} to {high:.1%}), where "
        f"{allowed:.1%} may, and averages {number(found['mean'])}"
    )
