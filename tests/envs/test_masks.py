"""`Masked` raises on a forbidden action, in the warm-up, in exploration and in evaluation alike."""

import numpy as np
import pytest

import rlrun
from rlrun import Box, Choices, Parts, Spaces
from support.gym_envs import Masked
from support.helpers import TINY, agent_and_state, gym_env, history, train


@pytest.mark.slow
@pytest.mark.parametrize("joined", [True, False])
@pytest.mark.parametrize("way", ["info", "observation", "method"])
def test_each_form_of_mask_is_obeyed(way, joined):
    run = train(
        f"{gym_env('Masked')} +env.kwargs.way={way} +env.kwargs.joined={joined} "
        f"{TINY} eval.deterministic=false"
    )
    assert run.eval_return == 3
    stored = history(agent_and_state(run.run_dir)[1].buffer)
    on = ~stored.terminated[:-1]
    np.testing.assert_array_equal(stored.next_obs.mask[:-1][on], stored.obs.mask[1:][on])

    agent, env = rlrun.load(run.run_dir), Masked(way, joined)
    for seed in range(30):
        for act in (agent.predict, agent.sample):
            obs, _ = env.reset(seed=seed)
            env.step(act(obs) if way == "observation" else act(obs, mask=env.mask()))


def test_without_masks_the_same_env_raises():
    with pytest.raises(rlrun.RunError, match="a masked action"):
        train(f"{gym_env('Masked')} +env.kwargs.way=info env.masks=false {TINY}")


def test_an_empty_mask_within_an_episode_names_the_env_and_the_dimension():
    with pytest.raises(rlrun.RunError, match="mask of env 0 leaves no legal choice in dimension 1"):
        train(f"{gym_env('Masked')} +env.kwargs.way=info +env.kwargs.stuck_at=50 {TINY}")


EXPECTED = [[True, False, True], [False, True, False]]


@pytest.mark.parametrize(
    "mask",
    [
        [1, 0, 1, 0, 1],
        (1, 0, 1, 0, 1),
        ([1, 0, 1], [0, 1]),
        [np.float32([1, 0, 1]), np.int8([0, 1])],
    ],
)
def test_masks_are_padded(mask):
    assert Spaces(Box((1,)), Choices.of((3, 2))).encode_mask(mask).tolist() == EXPECTED


def test_the_mask_of_a_dict_action_is_read_by_key():
    action = Parts((Choices.of(3), Choices.of(2)), ("move", "fire"))
    assert (
        Spaces(Box((1,)), action).encode_mask({"fire": [0, 1], "move": [1, 0, 1]}).tolist()
        == EXPECTED
    )


@pytest.mark.parametrize("mask", [[1, 1], ([1, 1], [1, 1, 1]), [], None, "11111"])
def test_a_mask_that_does_not_fit_is_refused(mask):
    with pytest.raises(rlrun.UsageError, match="mask"):
        Spaces(Box((1,)), Choices.of((3, 2))).encode_mask(mask)
