"""Model state that is not learnt by gradient."""

import jax
import numpy as np
import pytest

import rlrun
from rlrun import parts
from rlrun.core.clock import Step
from support.batches import batch_of, learner_of, trajectory
from support.helpers import TINY, assert_same_state, jax_env, setup_of, tensors, train, train_until

MODEL, KEY = "model._target_=support.parts:BatchNormModel", jax.random.key(0)
# A weight decay would shrink the statistics, if it reached them.
DECAY = "learner.optimizer={_target_:adamw,weight_decay:0.9} learner.lr=0.1"
CUES, SHARES = [0, 0, 0, 1], [0.75, 0.25, 0]


def named(tree, name):
    leaves = jax.tree.leaves_with_path(tree)
    return [leaf for path, leaf in leaves if jax.tree_util.keystr(path).endswith(f"['{name}']")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "networks"),
    [
        ("algo=dqn learner.tau=0.5 learner.target_every=500", 2),
        ("algo=pqn", 1),
        ("algo=onppo", 2),
        ("algo=pg learner.window=1", 1),
        ("algo=bc", 1),
        ("algo=sac", 5),
        ("algo=td3 learner.policy_delay=1 learner.target_every=1", 6),
    ],
)
def test_an_update_leaves_every_network_the_statistics_of_its_batch(line, networks):
    continuous = "sac" in line or "td3" in line
    learner = learner_of(f"{line} {MODEL} {DECAY}", "continuous" if continuous else "discrete")
    make = trajectory if "rollout" in learner.reads else batch_of
    actions = np.zeros((4, 2)) if continuous else [0] * 4
    batch = make(CUES, actions, [2] * 4, [1.0] * 4, log_prob=[-1.0] * 4)

    @jax.jit
    def one_update(key):
        return learner.learn(learner.init(key), batch, key, Step.at(499).after(1))[0]

    state = one_update(KEY)
    assert named(state, "batches") == [1] * networks  # Targets too, and no optimiser's state.
    np.testing.assert_allclose(
        [mean[:3] for mean in named(state, "mean") if mean.ndim], [SHARES] * networks
    )


def test_a_loss_normalises_by_its_batch_and_acting_by_the_stored_statistics():
    learner = learner_of(MODEL)
    params, obs = learner.init(KEY).params, parts.Obs(np.array(CUES)[:, None])
    kernel = params["choices"]["kernel"]
    one_hot = np.eye(3)[CUES]
    standard = (one_hot - SHARES) / np.sqrt(one_hot.var(axis=0) + 1e-5)
    in_loss = learner.q_outputs(params, obs, None, train=True)
    np.testing.assert_allclose(in_loss[:, 0], standard @ kernel, atol=1e-4)
    np.testing.assert_allclose(learner.forward(params, obs)[:, 0], one_hot @ kernel, atol=1e-4)


def test_the_state_of_curiositys_own_torso_is_kept_too():
    (icm,) = setup_of(f"{jax_env('Cue')} addon=icm {MODEL}").agent.addons
    batch = batch_of(CUES, [0] * 4, CUES, [0] * 4)
    state = jax.jit(lambda key: icm.rewrite(icm.init(key), batch, None)[0])(KEY)
    np.testing.assert_allclose(named(state, "mean"), [SHARES])


@pytest.mark.slow
def test_it_is_saved_resumed_and_loaded_and_no_evaluation_moves_it():
    line = f"{TINY.replace('model.hidden=[16]', MODEL)} log.every=100"
    whole, stopped = train(line).run_dir, train_until(f"{line} eval.every=40", 200)
    rlrun.resume(stopped)
    assert_same_state(whole, stopped)
    saved = {name.rpartition("/")[2]: x for name, x in tensors(whole, prefix="actor").items()}
    assert saved["batches"] == 90
    agent, obs = rlrun.load(whole), np.random.default_rng(0).normal(size=(5, 4))
    np.testing.assert_allclose(agent.q_values(obs)[0], agent.q_values(obs[0]), atol=1e-4)
