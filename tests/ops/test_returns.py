import jax.numpy as jnp
import numpy as np
import pytest
import rlax

from rlrun.ops import returns
from rlrun.ops.moments import Moments


@pytest.mark.parametrize(
    ("terminated", "truncated", "stored", "expected"),
    [
        ([0, 0, 0], [0, 0, 0], [1, 1, 1], (3, 0.125, 2)),
        ([0, 1, 0], [0, 0, 0], [1, 1, 1], (2, 0, 1)),
        ([0, 0, 1], [0, 1, 0], [1, 1, 1], (2, 0.25, 1)),
        ([1, 0, 0], [1, 0, 0], [1, 1, 1], (1, 0, 0)),
        ([0, 1, 0], [0, 0, 0], [1, 0, 0], (1, 0.5, 0)),
    ],
)
def test_n_step_by_hand(terminated, truncated, stored, expected):
    flags = (jnp.array([row], bool) for row in (terminated, truncated, stored))
    folded = returns.n_step(jnp.array([[1.0, 2, 4]]), *flags, 0.5)
    assert tuple(part.item() for part in folded[:3]) == expected


def test_n_step_agrees_with_rlax():
    random = np.random.default_rng(0)
    reward, values = random.normal(size=(2, 20, 5)).astype(np.float32)
    terminated = random.random((20, 5)) < 0.2
    folded = returns.n_step(
        reward, terminated, np.zeros((20, 5), bool), np.ones((20, 5), bool), 0.9
    )
    ours = folded.reward + folded.discount * values[np.arange(20), folded.last]
    rows = zip(reward, 0.9 * ~terminated, values, strict=True)
    theirs = [rlax.n_step_bootstrapped_returns(*map(jnp.asarray, row), n=5)[0] for row in rows]
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_running_moments_equal_those_of_all_the_data():
    data = np.random.default_rng(0).normal(5, 3, (60, 2)).astype(np.float32)
    moments = Moments.empty((2,))
    for batch in np.split(data, [1, 8, 30]):
        moments = moments.add(jnp.asarray(batch))
    np.testing.assert_allclose(
        [moments.mean, moments.variance], [data.mean(0), data.var(0)], rtol=1e-5
    )
