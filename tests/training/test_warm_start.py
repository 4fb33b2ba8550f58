import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import rlrun
from support.helpers import REPO, TINY, assert_same_run, cli, config_of, tensors, train, train_until

pytestmark = pytest.mark.slow

FROZEN = "train.steps=40 train.warmup=40 eval.episodes=1 seed=5"
"""Only the warm-up, so the run ends as it began."""


def assert_same(ours, theirs):
    assert len(ours) == len(theirs) > 0
    for (name, tensor), other in zip(sorted(ours.items()), sorted(theirs.items()), strict=True):
        np.testing.assert_array_equal(tensor, other[1], name)


@pytest.mark.parametrize("manager", ["jax", "base"])
def test_dqn_takes_its_network_target_and_normaliser_but_not_its_optimiser(manager):
    source = train(f"{TINY} model.activation=tanh run_dir=from_{manager}").run_dir
    result = cli(f"train preset=none env.manager={manager} init.from={source} {FROZEN} run_dir=new")
    assert result.exit_code == 0, result.output
    assert "takes the network that acts, the observation normaliser" in result.stderr
    assert "the optimiser's state" in result.stderr.partition("Left behind")[2]
    weights, training = tensors(source, prefix="actor/params"), "training/agent/learner/training"
    assert_same(tensors("new", prefix="actor/params"), weights)
    assert_same(tensors("new", prefix=f"{training}/target"), weights)
    assert not any(x.any() for x in tensors("new", prefix=f"{training}/opt_state").values())
    assert tensors("new")["actor/obs_moments//samples"] == 440
    assert "activation: tanh" in Path("new/config.yaml").read_text()


@pytest.mark.parametrize("algo", ["sac", "td3"])
def test_an_actor_critic_takes_its_critics_too_unless_the_checkpoint_lacks_them(algo):
    line, critics = f"env=pendulum algo={algo} {TINY}", "training/agent/learner/training/critics"
    source = train(line).run_dir
    new = train(f"{line} init.from={source} {FROZEN}").run_dir
    for copy in ("params", "target"):
        assert_same(
            tensors(new, prefix=f"{critics}/{copy}"), tensors(source, prefix=f"{critics}/params")
        )
    told = cli(f"check {line} init.from={source} init.checkpoint=best").stderr
    if algo == "sac":
        assert "no batch norm" in cli(f"check env=pendulum algo=crossq init.from={source}").stderr
    assert "the critics" in told.partition("Left behind")[2]


def test_ppo_starts_as_the_policy_that_was_cloned():
    Path("rule.py").write_text("def lean(obs):\n    return int(obs[2] + obs[3] > 0)\n")
    cloning = "algo=bc preset=none expert.policy=rule:lean expert.episodes=2 train.steps=300"
    source = train(f"{cloning} eval.episodes=1").run_dir
    seen = []
    start = type("Start", (), {"on_start": lambda self, run: seen.append(run.agent)})()
    line = ["algo=ppo", "preset=none", f"init.from={source}", "train.steps=1", "eval.episodes=1"]
    rlrun.train(line, callbacks=[start])
    assert config_of(" ".join(line)).learner["normalize_value"]  # A clone has no say in that.
    obs = np.random.default_rng(0).normal(0, 0.1, (200, 4)).astype(np.float32)
    actions = rlrun.load(source).predict(obs)
    assert (seen[0].predict(obs) == actions).all() and 50 < actions.sum() < 150


@pytest.mark.parametrize("manager", ["jax", "base"])
def test_it_resumes_exactly_when_its_source_is_gone(manager):
    source = train(TINY).run_dir
    line = f"{TINY} env.manager={manager} init.from={source} learner.lr=0.01 log.every=100"
    whole, stopped = train(line).run_dir, train_until(line, 100)
    shutil.rmtree(source)
    rlrun.resume(stopped)
    assert_same_run(stopped, whole)


def test_each_run_of_a_sweep_can_have_its_own_source():
    for seed in (0, 1):
        train(f"{TINY} seed={seed} run_dir=from{seed}")
    line = f"train -m {TINY} {FROZEN.replace('5', '0,1')} 'init.from=from${{seed}}' run_dir=sweep"
    assert cli(line).exit_code == 0
    for run in json.loads(cli("runs sweep --json").stdout):
        source = f"from{run['overrides']['seed']}"
        assert_same(*(tensors(path, prefix="actor/params") for path in (run["run_dir"], source)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("model.hidden=[8]", "choices_hidden/kernel is [4, 16] there, [4, 8] here"),
        ("env=acrobot", "The env: observations Box([6], float32), actions Discrete(3)"),
        ("algo=ppo", "Torso_0/hidden_0/kernel is missing there"),
        ("env.normalize_obs=false", "env.normalize_obs=auto"),
        ("init.from=nowhere", "init.from: nowhere is not the folder of a run"),
        ("init.form=x", "Did you mean 'init.from'"),
    ],
)
def test_what_does_not_fit_is_refused_by_name(change, message):
    train(f"{TINY} run_dir=source")
    result = cli(f"train preset=none init.from=source {change}")
    assert result.exit_code == 2 and message in result.stderr
    assert not Path("runs").exists()


def test_a_run_of_the_first_release_can_be_the_source():
    source = REPO / "tests/fixtures/format_1/run_hosted"
    new = train(f"preset=none init.from={source} {FROZEN}").run_dir
    assert_same(tensors(new, prefix="actor/params"), tensors(source, prefix="actor/params"))


SECOND_CRITIC = (
    "algo=ppo preset=none model._target_=second_critic:WaveModel model.waves=8 env.num_envs=2 "
    "learner._target_=second_critic:SecondCritic train.rollout=8 train.steps=32 eval.episodes=0"
)


def test_a_users_own_networks_are_taken_by_name():
    shutil.copy(REPO / "examples/extend/second_critic.py", ".")
    source = train(SECOND_CRITIC).run_dir
    told = cli(f"train {SECOND_CRITIC} init.from={source} learner.lr=0 seed=1 run_dir=new").stderr
    assert "takes the network that acts, the network 'spread', the value network" in told
    weights = "actor/params/spread"
    assert_same(tensors("new", prefix=weights), tensors(source, prefix=weights))
    plain = f"{SECOND_CRITIC} learner._target_=rlrun.parts:PPOLearner init.from={source}"
    assert "has no place for the network 'spread'" in cli(f"check {plain}").stderr


@pytest.mark.extras
def test_iql_hands_on_its_value_network_and_a_misfit_is_left_behind():
    shutil.copytree(REPO / "tests/fixtures/format_2/release", ".", dirs_exist_ok=True)
    line = "algo=iql expert.data_path=logs.csv init.from=iql train.steps=1 learner.lr=0"
    told = cli(f"train {line} learner.critic_hidden=[3] run_dir=new").stderr
    assert "the critics (of other shapes there)" in told.partition("Left behind")[2]
    weights = "training/agent/learner/training/value/Torso"
    assert_same(tensors("new", prefix=weights), tensors("iql", prefix=weights))
