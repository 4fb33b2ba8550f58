import jax
import numpy as np
import pytest
from scipy import stats

from rlrun.ops.shuffle import permutation


def orders(count, draws):
    keys = jax.random.split(jax.random.key(0), draws)
    return np.asarray(jax.vmap(lambda key: permutation(key, count))(keys))


@pytest.mark.parametrize("count", [1, 2, 7, 1000])
def test_every_index_comes_once(count):
    assert (np.sort(orders(count, 20)) == np.arange(count)).all()


def test_every_order_of_four_is_as_likely():
    _, counts = np.unique(orders(4, 24_000), axis=0, return_counts=True)
    assert len(counts) == 24
    assert stats.chisquare(counts).pvalue > 1e-3


def test_neighbours_share_a_minibatch_no_more_often_than_by_chance():
    minibatch = np.argsort(orders(2048, 200)) // 512
    assert (minibatch[:, 1:] == minibatch[:, :-1]).mean() == pytest.approx(511 / 2047, abs=0.003)
