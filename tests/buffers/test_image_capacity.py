"""An image replay holds its capacity, and has no more room for last frames than it needs."""

import numpy as np
import pytest

import rlrun
from rlrun.assembly.checks import size_of, state_shapes
from rlrun.assembly.episode_steps import with_episode_steps
from support.flash import FLASH
from support.helpers import TINY, agent_and_state, history, setup_of, train


@pytest.mark.slow
def test_a_replay_of_one_step_episodes_holds_its_capacity_and_resumes():
    run = train(f"{FLASH} {TINY} env.num_envs=2 train.steps=200").run_dir
    rlrun.resume(run, "train.steps=700")
    steps = history(agent_and_state(run)[1].buffer)
    assert len(steps.reward) == 300 / 2
    np.testing.assert_array_equal(steps.next_obs.value, steps.obs.value + 1)


@pytest.mark.parametrize("buffer", ["uniform", "prioritized"])
@pytest.mark.parametrize(("length", "frames_a_step"), [(1, 2), (10, 1.2), (1000, 1.02)])
def test_a_large_replay_has_room_for_episodes_of_half_the_length(buffer, length, frames_a_step):
    line = f"{FLASH} +env.kwargs={{length:{length},shape:[84,84]}} buffer={buffer}"
    setup = with_episode_steps(setup_of(f"{line} buffer.capacity=1000000"), {})
    size = size_of(state_shapes(setup.agent).buffer)
    assert size / (84 * 84 * 10**6) == pytest.approx(frames_a_step, abs=0.01)
