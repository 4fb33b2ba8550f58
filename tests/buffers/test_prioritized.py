import jax
import jax.numpy as jnp
import numpy as np

from rlrun.core.clock import Step
from rlrun.core.types import Feedback
from rlrun.ops import sum_tree
from support.helpers import approx, setup_of


def test_after_a_million_updates_the_root_is_the_sum_and_no_empty_leaf_is_drawn():
    def update(tree, key):
        index_key, value_key = jax.random.split(key)
        index = 3 * jax.random.randint(index_key, (1000,), 0, 500)  # Repeats, and leaves gaps.
        return sum_tree.put(
            tree, index, 10 ** jax.random.uniform(value_key, (1000,), minval=-6, maxval=4)
        ), None

    tree, _ = jax.lax.scan(update, sum_tree.empty(5000), jax.random.split(jax.random.key(0), 1000))
    assert sum_tree.total(tree) == approx(np.sum(np.asarray(tree[-1]), dtype=float), rel=1e-6)
    drawn, values = sum_tree.find(
        tree, jnp.concatenate([jnp.linspace(0, 1, 100_000), jnp.array([1 + 1e-6])])
    )
    assert (values > 0).all()
    np.testing.assert_array_equal(values, sum_tree.get(tree, drawn))


def test_leaves_are_found_by_their_share():
    tree = sum_tree.put(sum_tree.empty(300), jnp.array([5, 17, 299]), jnp.array([1.0, 2, 1]))
    assert sum_tree.find(tree, jnp.array([0, 0.24, 0.25, 0.74, 0.75, 1]))[0].tolist() == [
        5,
        5,
        17,
        17,
        299,
        299,
    ]


def test_the_depth_is_logarithmic():
    assert [len(jax.eval_shape(lambda n=n: sum_tree.empty(n))) for n in (16, 17, 16**5)] == [
        1,
        2,
        5,
    ]


def test_draws_follow_the_errors_and_weights_undo_that():
    agent = setup_of(
        "buffer=prioritized env.num_envs=2 buffer.capacity=7000 "
        "buffer.batch_size=7000 buffer.alpha=0.5 "
        "buffer.beta_start=0.5 buffer.beta_steps=100 buffer.min_priority=1e-9"
    ).agent
    buffer, blank, key = agent.buffer, agent.blank_transitions(), jax.random.key(0)
    state = buffer.add(buffer.init(blank), blank._replace(reward=jnp.array([1.0, 4])))
    batch = buffer.sample(state, 1, key, Step.at(0))
    state = buffer.reprioritize(state, batch, Feedback({}, errors=batch.window.reward[:, 0]))
    state = buffer.add(
        state, blank._replace(reward=jnp.array([7.0, 8]))
    )  # These get the highest yet.
    for step, beta in [(0, 0.5), (100, 1)]:
        batch = buffer.sample(state, 1, key, Step.at(step))
        _, first, counts = np.unique(batch.window.reward, return_index=True, return_counts=True)
        np.testing.assert_allclose(counts, [1000, 2000, 2000, 2000], atol=2)
        np.testing.assert_allclose(
            batch.weight[first], np.array([1, 0.5, 0.5, 0.5]) ** beta, rtol=1e-5
        )
