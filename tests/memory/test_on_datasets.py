"""A dataset stores no carries, and yet its sequences go on from those of their episodes."""

import jax
import numpy as np
import pytest

from rlrun.agent import UpdateKeys
from rlrun.core.clock import Step
from rlrun.training.preflight import Preflight
from support.helpers import agent_and_state, config_of, jax_env, train

pytestmark = pytest.mark.slow

CLONE = "preset=none algo=bc model.memory=gru log.tensorboard=false"


def test_a_sequence_starts_from_the_carry_that_acting_would_have_had():
    line = (
        f"{CLONE} {jax_env('Count3')} model.hidden=[16] model.memory_size=8 expert.policy=random "
        "buffer.sequence_length=1 buffer.burn_in=0 buffer.batch_size=8 train.steps=5 learner.lr=0"
    )
    run = train(line).run_dir
    agent, state = Preflight()(config_of(line)).setup.agent, agent_and_state(run)[1]
    keys = UpdateKeys(jax.random.key(0), None, Step.at(0))
    obs = jax.jit(lambda agent: agent._sample(state, keys))(agent)[1].window.obs

    carry, true_carries = agent.initial_carry(1), {}
    for shown in (10.0, 11.0):
        seen = agent.spaces.blank_obs()._replace(value=np.float32([[shown]]))
        carry = agent.step(state.deployed, carry, seen)[1]
        true_carries[shown + 1] = carry.carry["actor"][0]
    assert set(np.ravel(obs.value)) >= {11, 12}
    for shown, found in zip(np.ravel(obs.value), obs.memory.carry["actor"][:, 0], strict=True):
        if shown != 10:
            np.testing.assert_allclose(found, true_carries[shown], atol=1e-6)


def test_a_clone_recalls_a_cue_from_before_its_sequence_and_its_burn_in():
    result = train(
        f"{CLONE} env=memorychain env.kwargs.length=40 expert.policy=support.recall:answer "
        "model.hidden=[32] model.memory_size=16 learner.lr=0.01 train.steps=600 eval.episodes=40 "
        "eval.every=0"
    )
    assert result.eval_return == 1
