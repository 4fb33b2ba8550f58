"""How a model stands to its `limits`, as a run stores it and in words."""

from typing import TypedDict

from rlrun.core.text import number, span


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
