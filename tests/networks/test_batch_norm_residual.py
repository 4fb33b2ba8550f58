import jax
import numpy as np
import pytest

from rlrun.core.types import Obs
from rlrun.networks.batch_norm import EPSILON, STATS, WARMUP_UPDATES, BatchRenorm
from support.batches import learner_of
from support.helpers import approx

KEY = jax.random.key(0)
BATCH = np.float32([[1], [5]])  # A mean of 3 and a variance of 4.


def norm_with(mean, variance, updates):
    stats = {"mean": np.float32([mean]), "variance": np.float32([variance]), "updates": updates}
    return BatchRenorm().init(KEY, BATCH) | {STATS: stats}


@pytest.mark.parametrize(
    ("mean", "variance", "updates", "expected"),
    [
        (1, 1, WARMUP_UPDATES - 1, [-1, 1]),  # By the batch's statistics.
        (1, 1, WARMUP_UPDATES, [0, 4]),  # By the running ones.
        (-9, 0.25, WARMUP_UPDATES, [5 - 3, 5 + 3]),  # As far towards those as the limits allow.
    ],
)
def test_training_normalises_by_the_batch_until_the_warm_up_ends(mean, variance, updates, expected):
    outputs, state = BatchRenorm().apply(norm_with(mean, variance, updates), BATCH, mutable=[STATS])
    assert outputs[:, 0].tolist() == approx(expected, abs=0.01)
    assert state[STATS]["updates"] == updates + 1
    assert state[STATS]["mean"][0] == approx(0.99 * mean + 0.01 * 3)
    assert state[STATS]["variance"][0] == approx(0.99 * variance + 0.01 * 4)


def test_the_first_batch_sets_the_statistics_and_acting_uses_them():
    variables = BatchRenorm().init(KEY, BATCH)
    variables |= BatchRenorm().apply(variables, BATCH, mutable=[STATS])[1]
    assert BatchRenorm().apply(variables, np.float32([[7]]))[0, 0] == approx(
        4 / (4 + EPSILON) ** 0.5
    )


def test_a_residual_torso_adds_each_block_to_its_input():
    learner = learner_of(
        "model=residual model.hidden=[6,6] model.dueling=false learner.normalize_value=false"
    )
    params = jax.device_get(jax.jit(learner.init_params)(KEY))
    layers = params["Torso_0"]

    def dense(layer, x):
        return x @ layer["kernel"] + layer["bias"]

    def norm(x):
        return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)

    x = dense(layers["hidden_0_input"], np.eye(3))
    for name in ("hidden_0", "hidden_1"):
        wide = np.maximum(dense(layers[f"{name}_wide"], norm(x)), 0)
        assert wide.shape == (3, 24)
        x = x + dense(layers[name], wide)
    q = learner.forward(params, Obs(np.arange(3)[:, None]))
    np.testing.assert_allclose(q[:, 0], dense(params["choices"], norm(x)), atol=1e-4)
