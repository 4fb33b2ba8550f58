import jax
import jax.numpy as jnp
import numpy as np
import pytest
import rlax
from scipy.stats import norm

from rlrun.assembly.resources import threads_for
from rlrun.core.clock import Step
from rlrun.core.errors import UsageError
from rlrun.networks import value_scale
from rlrun.ops.distributions import Categorical
from rlrun.ops.moments import Moments
from support.batches import batch_of, learner_of, with_methods
from support.helpers import approx, jax_env, metrics, setup_of, tensors, train

KEY, RANDOM = jax.random.key(0), np.random.default_rng(0)
TQC = "algo=tqc learner.atoms=3 learner.dropped_atoms=1"


def test_tqc_drops_the_highest_of_all_critics_quantiles_but_not_for_the_actor():
    quantiles = jnp.array([[1.0, 2.0, 3.0], [0.0, 8.0, 10.0]])
    outputs = jnp.stack([quantiles - 1, quantiles + 1], axis=1)[:, None, None]
    learner = with_methods(learner_of(TQC), critic_outputs=lambda *_: outputs)
    coin = Categorical.of(jnp.zeros((1, 1, 2)), True)
    target, _ = learner.soft_value(coin, None, 0.5, None, KEY)
    assert target[0].tolist() == approx([q + 0.5 * np.log(2) for q in range(4)])
    value, _ = learner.soft_value(coin, None, 0.5, None, KEY, for_actor=True)
    assert value.tolist() == approx([4 + 0.5 * np.log(2)])


def test_tqcs_loss_agrees_with_rlax():
    q, target = RANDOM.normal(size=(2, 5, 3)), 2 * RANDOM.normal(size=(5, 4))
    levels = np.array([1, 3, 5]) / 6
    each = [
        [rlax.quantile_regression_loss(own[n], levels, target[n], 1.0) for n in range(5)]
        for own in q
    ]
    loss, _ = learner_of(f"{TQC} learner.huber_delta=1", "continuous").td_loss(
        [None], q, target, None
    )
    assert loss == approx(np.sum(each) / 5 / 3, rel=1e-5)


def test_tqc_must_keep_a_quantile():
    with pytest.raises(UsageError, match="dropped_atoms must be below"):
        learner_of("algo=tqc learner.dropped_atoms=25").check()


def test_crossq_normalises_both_ends_of_a_transition_as_one_batch():
    learner = learner_of("algo=crossq model.hidden=[8] learner.critic_hidden=[4]", "continuous")
    batch = batch_of([0, 0, 0, 1], np.zeros((4, 2)), [2] * 4, [1.0] * 4)
    first = jax.jit(learner.init)(KEY)
    state, _ = jax.jit(learner.learn)(first, batch, KEY, Step.at(0))
    assert state.training.critics.target is None
    for critic in state.training.critics.params:
        (torso,) = critic["model_state"].collections["batch_stats"].values()
        assert torso["BatchRenorm_0"]["mean"][:3].tolist() == approx([3 / 8, 1 / 8, 4 / 8])
        assert torso["BatchRenorm_1"]["mean"].shape == (4,)


def test_wide_critics_and_residual_blocks_get_every_core():
    changes = ["", "learner.critic_hidden=[512]", "model=residual model.hidden=[256]"]
    setups = [setup_of(f"env=pendulum algo=crossq preset=none {each}") for each in changes]
    assert [threads_for(setup, 8) for setup in setups] == [1, 8, 8]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algo", "actor_updates"),
    [
        ("crossq", 400),
        ("tqc learner.tau=0.05", 1200),
        ("xqc learner.tau=0.05 learner.critic_hidden=[16]", 800),
        ("td3 learner.tau=0.1 learner.value_bins=21", 600),
    ],
)
def test_critics_bootstrap_through_a_time_limit_but_not_a_termination(algo, actor_updates):
    for terminates, value in [(0, 2), (1, 1)]:
        run = train(
            f"{jax_env('Constant')} +env.kwargs={{continuous:true,terminates:{terminates}}} "
            f"algo={algo} model.hidden=[16] buffer.capacity=500 buffer.batch_size=32 "
            "train.warmup=50 train.steps=1250 log.tensorboard=false learner.gamma=0.5 "
            "learner.lr=0.01"
            + " learner.tune_alpha=false learner.initial_alpha=1e-6"
            * ("td3" not in algo)
        )
        assert metrics(run.run_dir)[-2]["train/q"] == approx(value, abs=0.03)
    assert (
        tensors(run.run_dir)["training/agent/learner/training/opt_state/0/count"] == actor_updates
    )


XQC = "algo=xqc model.hidden=[8] learner.critic_hidden=[4,4] learner.value_bins=21"


def test_a_value_comes_back_from_its_bins_up_to_five_deviations():
    params = {value_scale.KEY: Moments(jnp.float32(100), jnp.float32(4), jnp.float32(9))}
    probs = value_scale.into_bins(params, jnp.array([93.3, 100, 104.9, 1e9]), 21)
    *within, beyond = value_scale.mean_of_bins(params, probs).tolist()
    assert within == approx([93.3, 100, 104.9], abs=0.01)
    assert 109.5 < beyond <= 110
    assert probs[1, 9:12].tolist() == approx(norm.pdf([-1, 0, 1], scale=0.75).tolist(), rel=1e-3)


def test_with_bins_the_loss_is_each_critics_cross_entropy():
    learner = learner_of(XQC, "continuous")
    uniform, target = jnp.full((2, 3, 21), 1 / 21), jnp.array([-1.0, 0.0, 4.0])
    loss, feedback = learner.td_loss([None], uniform, target, None)
    assert loss == approx(2 * np.log(21), rel=1e-5)
    assert feedback.metrics["td_error"] == approx(5 / 3, abs=1e-5)


def test_xqc_keeps_unit_weights_and_moves_its_targets_by_tau():
    learner = learner_of(f"{XQC} learner.tau=0.25 learner.policy_delay=1", "continuous")
    batch = batch_of([0, 0, 0, 1], RANDOM.uniform(size=(4, 2)), [2] * 4, [1.0, 0.0, 2.0, 1.0])
    first = jax.jit(learner.init)(KEY)
    state, _ = jax.jit(learner.learn)(first, batch, KEY, Step.at(0))
    critics = state.training.critics
    for params in (state.params, *critics.params):
        lengths = np.linalg.norm(params["Torso_0"]["hidden_0"]["kernel"], axis=0)
        np.testing.assert_allclose(lengths, 1, rtol=1e-5)
    old, new, target = (
        each[0]["Torso_0"]["hidden_1"]["kernel"]
        for each in (first.training.critics.params, critics.params, critics.target)
    )
    np.testing.assert_allclose(target, 0.75 * old + 0.25 * new, atol=1e-6)
    assert np.linalg.norm(critics.params[0]["value"]["kernel"]) < 0.5  # A last layer stays free.
    # Only before a ReLU can a mean be negative.
    stats = critics.params[0]["model_state"].collections["batch_stats"]["Torso_0"]
    assert stats["BatchRenorm_2"]["mean"].min() < 0
