"""95% confidence intervals over episodes, which lie along the only axis."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Interval = tuple[float, float]

RESAMPLES = 2000


def standard_error(values: ArrayLike) -> float:
    """Of the mean. Infinite for a single value."""
    array = np.asarray(values, float)
    return array.std(ddof=1).item() / math.sqrt(len(array)) if len(array) > 1 else math.inf


def around(estimate: float, error: float, count: float) -> Interval:
    """Student's, for a standard `error` that rests on `count` episodes."""
    from scipy.special import stdtrit  # Most runs end without this slow import.

    reach = float(stdtrit(count - 1, 0.975)) * error
    return estimate - reach, estimate + reach


def of_mean(values: ArrayLike) -> Interval | None:
    """None for a single value."""
    array = np.asarray(values, float)
    return (
        around(array.mean().item(), standard_error(array), len(array)) if len(array) > 1 else None
    )


def of_share(flags: ArrayLike, z: float = 1.96) -> Interval:
    """Wilson's, which has a width also where all flags or none are set."""
    count, share = np.size(flags), np.asarray(flags).mean().item()
    if not z:
        return share, share
    middle = (count * share + z**2 / 2) / (count + z**2)
    reach = z * math.sqrt(count * share * (1 - share) + z**2 / 4) / (count + z**2)
    return max(middle - reach, 0), min(middle + reach, 1)


def worst_tenth(returns: ArrayLike) -> NDArray[Any]:
    """The mean of the lowest tenth along the last axis, or of the lowest one among under ten."""
    ordered = np.sort(np.asarray(returns, float))
    return np.asarray(ordered[..., : max(ordered.shape[-1] // 10, 1)].mean(axis=-1))


def of_worst_tenths(ours: ArrayLike, theirs: ArrayLike) -> Interval | None:
    """Of the difference, by a bootstrap that keeps each pair of episodes together."""
    pairs, random = np.array([ours, theirs], float), np.random.default_rng(0)
    if (count := pairs.shape[1]) < 20:
        return None
    resampled = (pairs[:, random.integers(count, size=count)] for _ in range(RESAMPLES))
    error = np.std([np.subtract(*worst_tenth(each)) for each in resampled]).item()
    # It rests on a tenth of the episodes, and percentiles of so few would be too close.
    return around(np.subtract(*worst_tenth(pairs)).item(), error, count // 10)
