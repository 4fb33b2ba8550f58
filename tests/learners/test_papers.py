"""Learners stay true to their papers at any number of envs and updates."""

from pathlib import Path

import jax
import numpy as np
import pytest

from rlrun.core.clock import Step
from support.batches import batch_of, learner_of, with_table
from support.helpers import (
    FIXED_SCHEDULES,
    TINY,
    approx,
    assert_same_state,
    cli,
    setup_of,
    tensors,
    train,
)


def agent_of(line):
    return setup_of(f"preset=none {line}").agent


@pytest.mark.parametrize(
    ("envs", "average", "moved"), [(1, True, 0.1), (64, True, 0.1), (4, False, 0.4)]
)
def test_q_sigma_moves_an_entry_by_its_step_size(envs, average, moved):
    line = f"env=maze algo=qsigma learner.n_step=1 learner.average_errors={average}"
    agent = agent_of(f"{line} env.num_envs={envs}")
    steps = agent.blank_transitions()._replace(reward=np.ones(envs), terminated=np.ones(envs, bool))
    state = agent.observe(agent.init(jax.random.key(0)), steps)
    state, _ = agent.update(state, jax.random.key(0), Step.at(envs, envs))
    assert state.learner.params["choices"]["kernel"].sum() == approx(moved, rel=1e-5)


@pytest.mark.parametrize(
    ("algo", "span", "updates"), [("sac", 64, 1), ("sac", 0, 7), ("td3", 64, 2)]
)
def test_a_target_moves_by_tau_for_an_update_however_many_steps_that_covers(algo, span, updates):
    learner = agent_of(f"env=pendulum algo={algo}").learner
    old, new = {"w": np.float32(0)}, {"w": np.float32(1)}
    moved = learner.update_target(old, new, Step.at(64, span), np.int32(updates))
    assert moved["w"] == approx(0.005, rel=1e-4)


def test_each_dueling_stream_has_its_own_hidden_layer():
    params = (
        agent_of("model.dueling=true model.hidden=[8,5]").learner.init(jax.random.key(0)).params
    )
    layers = {name: layer["kernel"].shape for name, layer in params.items() if "kernel" in layer}
    assert layers == {
        "state_hidden": (8, 5),
        "state": (5, 1),
        "choices_hidden": (8, 5),
        "choices": (5, 2),
    }


@pytest.mark.slow
@pytest.mark.parametrize("distinct", [True, False])
def test_an_add_on_does_not_start_as_the_critic_does(distinct):
    agent = agent_of(f"algo=onppo addon=icm train.distinct_keys={distinct}")
    state = agent.init(jax.random.key(0))
    kernels = jax.tree.leaves((state.learner.params, state.addons[0].params))
    first_layers = [np.asarray(leaf).tobytes() for leaf in kernels if leaf.shape == (4, 64)]
    assert (len(set(first_layers)) == len(first_layers) == 3) == distinct


@pytest.mark.slow
def test_a_prioritised_buffer_in_host_memory_gets_its_priorities():
    Path("hosted.py").write_text(
        "import rlrun\nfrom rlrun.buffers.prioritized import PrioritizedReplay\n"
        "@rlrun.component\nclass Hosted(PrioritizedReplay):\n    in_host_memory = True\n"
    )
    line = f"{TINY} env.manager=base buffer=prioritized buffer.beta_steps=9 {FIXED_SCHEDULES}"
    hosted = f"{line} buffer._target_=hosted:Hosted"
    whole, on_device = train(hosted).run_dir, train(line).run_dir
    for name, tensor in tensors(on_device, prefix="training/agent/buffer/tree").items():
        np.testing.assert_allclose(tensors(whole)[name], tensor, rtol=1e-3)
    half = train(f"{hosted} train.steps=200").run_dir
    assert cli(f"resume {half} train.steps=400").exit_code == 0
    assert_same_state(half, whole)


def test_pqn_and_q_sigma_bootstrap_from_legal_choices_only():
    values, mask = np.float32([[[0, 0, 0]], [[9, 2, 4]]]), [[[False, True, True]]]
    batch = batch_of([0], [0], [1], [1], next_mask=mask, log_prob=[0])
    pqn = with_table(learner_of("algo=pqn learner.gamma=0.5"))
    assert pqn.td_target(values, batch).item() == 1 + 0.5 * 4
    sigma = with_table(learner_of("algo=qsigma learner.gamma=0.5 learner.target_eps=0.5"))
    expected = 1 + 0.5 * (0.25 * 2 + 0.75 * 4)
    assert sigma.td_target(values, batch, jax.random.key(0)).item() == approx(expected)
