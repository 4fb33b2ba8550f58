"""`limits`: bounds on an episode's undiscounted sum of a number in the env's `info`."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlrun.core import confidence
from rlrun.runs.limits import LimitResult

ROUNDING = 1e-5
"""A sum in float32 may pass a limit by this share, where the exact sum only meets it."""


class Limit(NamedTuple):
    """On the mean over episodes or, with a `share`, on all but that share of them."""

    max: float
    share: float | None = None

    def is_passed_by(self, sums: Any) -> Any:
        return sums > self.max + ROUNDING * abs(self.max)

    def excess(self, sums: NDArray[np.float64], errors: float = 0) -> float:
        """How far the figure and this many standard errors pass its bound, as a share of that."""
        if self.share is not None:
            low, high = confidence.of_share(self.is_passed_by(sums), abs(errors))
            return ((high if errors > 0 else low) - self.share) / (self.share or 1)
        margin = errors * confidence.standard_error(sums) if errors else 0
        return float(sums.mean() + margin - self.max) / (abs(self.max) or 1) - ROUNDING * bool(
            self.max
        )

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


def flat_limits(section: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """By the key of `info`, which may hold dots."""
    flat: dict[str, Any] = {}
    for name, given in section.items():
        if isinstance(given, dict) and not given.keys() & set(Limit._fields):
            flat |= flat_limits(given, f"{prefix}{name}.")
        else:
            flat[f"{prefix}{name}"] = given
    return flat
