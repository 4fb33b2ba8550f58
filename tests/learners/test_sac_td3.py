import jax
import jax.numpy as jnp
import numpy as np
import pytest

from rlrun.core.types import Obs
from rlrun.learners.off_policy import NStepTransition
from rlrun.ops.distributions import Gaussian, SquashedGaussian
from support.batches import learner_of, with_methods
from support.helpers import agent_and_state, approx, history, jax_env, metrics, tensors, train

OBS, KEY = Obs(jnp.zeros((4000, 1), int)), jax.random.key(0)
SMALL = (
    "model.hidden=[16] buffer.capacity=500 buffer.batch_size=32 "
    "train.warmup=50 log.tensorboard=false"
)


def test_sac_takes_the_smaller_critic_and_adds_the_entropy():
    policy = SquashedGaussian(Gaussian(jnp.zeros((4000, 2)), jnp.full(2, -4.0)))
    learner = with_methods(
        learner_of("algo=sac", "continuous"),
        q_values=lambda *_: jnp.array([[5.0], [3.0]]),
    )
    values, entropy = learner.soft_value(policy, None, 0.5, OBS, KEY)
    assert entropy == approx(
        policy.unsquashed.entropy()[0].sum(), abs=0.06
    )  # Here tanh is nearly linear.
    assert values.mean() == approx(3 + 0.5 * entropy, abs=1e-4)


def test_td3_smooths_its_target_within_the_limits():
    learner = with_methods(
        learner_of("algo=td3 learner.target_noise=1", "continuous"),
        forward=lambda *_: jnp.full((4000, 2), 0.8),
        q_values=lambda _, critics, obs, action: jnp.stack([action[:, 0] + 7, action[:, 0]]),
    )
    state = jax.eval_shape(learner.init, KEY)
    transition = NStepTransition(None, None, jnp.zeros(4000), jnp.ones(4000), OBS)
    values = learner.td_target(state, transition, KEY)
    assert (values.min(), values.max()) == approx((0.3, 1))


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["td3", "sac learner.tune_alpha=false learner.initial_alpha=1e-6"])
def test_critics_bootstrap_through_a_time_limit_but_not_a_termination(algo):
    for terminates, value in [(0, 2), (1, 1)]:
        run = train(
            f"{jax_env('Constant')} +env.kwargs={{continuous:true,terminates:{terminates}}} "
            f"algo={algo} {SMALL} "
            "learner.gamma=0.5 learner.lr=0.01 learner.tau=0.05 train.steps=850"
        )
        assert metrics(run.run_dir)[-2]["train/q"] == approx(value, abs=0.02)
    assert tensors(run.run_dir)["training/agent/learner/training/opt_state/0/count"] == (
        400 if algo == "td3" else 800
    )


@pytest.mark.slow
def test_sac_tunes_its_temperature_to_the_entropy_and_stores_its_own_actions():
    run = train(
        f"{jax_env('Cue')} +env.kwargs.kind=continuous algo=sac {SMALL} "
        "learner.lr=0.01 train.steps=3000 "
        "learner.target_entropy=-0.5 learner.gamma=0"
    )
    assert metrics(run.run_dir)[-2]["train/entropy"] == approx(2 * -0.5, abs=0.15)
    assert (
        np.abs(history(agent_and_state(run.run_dir)[1].buffer).action).max() <= 1
    )  # The env's reach 5.
