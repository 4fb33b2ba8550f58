import numpy as np
import pytest
from scipy import stats

from rlrun.analysis import statistics

OURS = np.array([12.0, 480, 455, 500, 500, 431, 470, 388, 499, 260, 444])
THEIRS = np.array([100.0, 500, 310, 220, 431, 180, 95])


@pytest.mark.parametrize("count", range(1, 12))
def test_iqm_agrees_with_scipy(count):
    assert statistics.iqm(OURS[:count]) == pytest.approx(stats.trim_mean(OURS[:count], 0.25))


def test_the_interval_agrees_with_scipy():
    def trimmed(scores, axis):
        return stats.trim_mean(scores, 0.25, axis=axis)

    theirs = stats.bootstrap([OURS], trimmed, method="percentile", n_resamples=50_000, rng=1)
    np.testing.assert_allclose(statistics.iqm_interval(OURS), theirs.confidence_interval, rtol=0.02)


def test_the_probability_of_improvement_is_the_mann_whitney_statistic():
    expected = stats.mannwhitneyu(OURS, THEIRS).statistic / (len(OURS) * len(THEIRS))
    assert statistics.probability_of_improvement(OURS, THEIRS) == pytest.approx(expected)


def test_the_fewest_seeds_are_the_fewest_that_can_be_significant():
    def apart(count):
        return statistics.p_value(np.arange(count) + 100, np.arange(count))

    assert apart(statistics.FEWEST_SEEDS) < 0.05 < apart(statistics.FEWEST_SEEDS - 1)
