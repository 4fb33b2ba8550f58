import jax
import jax.numpy as jnp
import numpy as np
import pytest
import rlax

from rlrun.assembly.resources import threads_for
from rlrun.core.clock import Step
from rlrun.core.errors import UsageError
from rlrun.ops.distributions import Categorical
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
    ("algo", "actor_updates"), [("crossq", 400), ("tqc learner.tau=0.05", 1200)]
)
def test_critics_bootstrap_through_a_time_limit_but_not_a_termination(algo, actor_updates):
    for terminates, value in [(0, 2), (1, 1)]:
        run = train(
            f"{jax_env('Constant')} +env.kwargs={{continuous:true,terminates:{terminates}}} "
            f"algo={algo} model.hidden=[16] buffer.capacity=500 buffer.batch_size=32 "
            "train.warmup=50 train.steps=1250 log.tensorboard=false learner.gamma=0.5 "
            "learner.lr=0.01 learner.tune_alpha=false learner.initial_alpha=1e-6"
        )
        assert metrics(run.run_dir)[-2]["train/q"] == approx(value, abs=0.03)
    assert (
        tensors(run.run_dir)["training/agent/learner/training/opt_state/0/count"] == actor_updates
    )
