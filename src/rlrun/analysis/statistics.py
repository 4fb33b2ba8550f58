"""Comparing a few runs fairly (Agarwal et al. 2021). The runs lie along the last axis."""

from collections.abc import Callable, Sequence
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


# Several envs. Each is a stratum, whose runs are resampled among themselves.

Strata = Sequence[ArrayLike]


def stratified_iqm(strata: Strata) -> NDArray[Any]:
    """The IQM of all runs, in which each env weighs the same however many runs it has."""
    scores, weights = _pooled(strata)
    order = np.argsort(scores)
    weights, cut = weights[order], (scores.shape[-1] // 4) / scores.shape[-1]
    ends = weights.cumsum(axis=-1)
    inside = np.clip(ends, cut, 1 - cut) - np.clip(ends - weights, cut, 1 - cut)
    return np.asarray((inside * np.take_along_axis(scores, order, -1)).sum(axis=-1) / (1 - 2 * cut))


def performance_profile(strata: Strata, thresholds: NDArray[Any]) -> NDArray[Any]:
    """The share of runs that score above each threshold, as a mean over the envs."""
    scores, weights = _pooled(strata)
    return np.asarray((scores[..., None, :] > thresholds[:, None]) @ weights)


def mean_improvement(ours: Strata, theirs: Strata) -> float:
    """`probability_of_improvement` on an env that is picked at random."""
    return float(np.mean([probability_of_improvement(*p) for p in zip(ours, theirs, strict=True)]))


def improvement_interval(ours: Strata, theirs: Strata) -> NDArray[Any]:
    def statistic(strata: Sequence[Any]) -> NDArray[Any]:
        pairs = zip(strata[: len(ours)], strata[len(ours) :], strict=True)
        signs = [np.sign(a[:, :, None] - b[:, None, :]).mean(axis=(1, 2)) for a, b in pairs]
        return np.asarray((np.mean(signs, axis=0) + 1) / 2)

    return stratified_interval(statistic, [*ours, *theirs], resamples=2000)


def stratified_interval(
    statistic: Callable[[Strata], NDArray[Any]], strata: Strata, resamples: int = 10_000
) -> NDArray[Any]:
    """As `iqm_interval`. The statistic gets 100 resamples at a time, on a leading axis."""
    ordered, random = [np.sort(scores) for scores in strata], np.random.default_rng(0)
    estimates = [
        statistic([random.choice(scores, (100, len(scores))) for scores in ordered])
        for _ in range(resamples // 100)
    ]
    return np.percentile(np.concatenate(estimates), [2.5, 97.5], axis=0)


def _pooled(strata: Strata) -> tuple[NDArray[Any], NDArray[Any]]:
    counts = np.array([np.shape(scores)[-1] for scores in strata])
    return np.concatenate(strata, axis=-1, dtype=float), np.repeat(1 / counts / len(counts), counts)
