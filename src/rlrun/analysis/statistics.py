"""Comparing a few runs fairly (Agarwal et al. 2021). The runs lie along the last axis."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats

FEWEST_SEEDS = 4
"""With fewer on each side, even runs that do not overlap at all are not significant at 5%."""


def iqm(scores: ArrayLike, axis: int = -1) -> NDArray[Any]:
    """The interquartile mean: the mean without the lowest and the highest quarter."""
    ordered = np.sort(np.moveaxis(np.asarray(scores, float), axis, -1))
    cut = ordered.shape[-1] // 4
    return np.asarray(ordered[..., cut : ordered.shape[-1] - cut].mean(axis=-1))


def iqm_interval(scores: ArrayLike, resamples: int = 10_000) -> NDArray[Any]:
    """The low and high end of a 95% percentile bootstrap interval. The same on every call."""
    ordered, random = np.sort(np.asarray(scores, float)), np.random.default_rng(0)
    count = ordered.shape[-1]
    # 100 at a time, to save memory.
    resampled = (random.integers(count, size=(100, count)) for _ in range(resamples // 100))
    estimates = [iqm(ordered[..., indices]) for indices in resampled]
    return np.percentile(np.concatenate(estimates, axis=-1), [2.5, 97.5], axis=-1)


def probability_of_improvement(ours: ArrayLike, theirs: ArrayLike) -> float:
    """How likely a run of ours is to beat a run of theirs. A tie counts half."""
    return float((np.sign(np.subtract.outer(ours, theirs)).mean() + 1) / 2)


def p_value(ours: ArrayLike, theirs: ArrayLike) -> float:
    """The p-value of a two-sided Mann-Whitney test that the probability of improvement is 1/2."""
    return float(np.nan_to_num(stats.mannwhitneyu(ours, theirs).pvalue, nan=1.0))
