"""Plug-ins and runs of the first release. Everything under fixtures/format_1 comes from it."""

import dataclasses
import json
import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from safetensors.numpy import load_file

import rlrun
from rlrun import parts
from rlrun.compat.configs import MOVED_TARGETS
from rlrun.config.build import Builder
from rlrun.core.clock import Step
from rlrun.system.importing import import_object
from support.batches import batch_of, learner_of
from support.helpers import REPO, cli, config_of, metrics, tensors

RELEASE = REPO / "tests/fixtures/format_1"
RUNS = sorted(path.name for path in (RELEASE / "algorithms").iterdir())
KEY = jax.random.key(0)


@pytest.fixture(autouse=True)
def users_folder(empty_folder):
    shutil.copytree(RELEASE / "extend", ".", dirs_exist_ok=True)


@pytest.mark.parametrize("name", RUNS)
def test_a_released_run_resumes_and_repeats_as_that_release_did(name):
    stored = RELEASE / "algorithms" / name
    # The release kept a rate that had decayed at its floor.
    decays = name in ("pg", "pqn", "icm_onppo")
    longer = ["train.steps=48", "learner.lr_restarts=[]"] if decays else ["train.steps=48"]
    resumed = rlrun.resume(shutil.copytree(stored, "run"), longer).run_dir
    repeated = rlrun.train(["train.steps=48"], config=stored / "config.yaml").run_dir
    for run in (resumed, repeated):
        for tensor, expected in load_file(stored / "at_step_48.safetensors").items():
            # Another CPU rounds differently. One wrong update would be off by 0.01.
            np.testing.assert_allclose(tensors(run)[tensor], expected, atol=5e-4, err_msg=tensor)
    assert metrics(repeated)[0].keys() >= metrics(stored)[0].keys()


def test_runs_of_two_releases_with_the_same_settings_are_one_group():
    old = shutil.copytree(RELEASE / "algorithms/sac", "runs/old")
    new = shutil.copytree(old, "runs/new")
    printed = cli(f"train --config {old}/config.yaml seed=1 --cfg job").stdout
    assert "SACLearner" in printed and "alpha_lr: null" in printed
    Path(new, "config.yaml").write_text(printed)
    (group,) = json.loads(cli("compare runs --json").stdout)
    assert group["runs"] == 2


@pytest.mark.parametrize("old", MOVED_TARGETS)
def test_a_released_target_names_todays_class(old):
    module, _, name = old.rpartition(".")
    found = import_object(f"{module}:{name}")
    assert found is import_object(old)
    assert f"{found.__module__}.{found.__name__}" == MOVED_TARGETS[old]


def test_the_released_example_bootstraps_from_the_mellowmax():
    line = "env=maze learner=mellowmax learner.omega=2 learner.gamma=0.5"
    learner = Builder(1).setup(config_of(line, config_dirs=[Path("conf")])).agent.learner
    batch = batch_of([0], [0], [1], [1.0], next_mask=[[[False, True, True, False]]])
    values, expected = np.log([[[100.0, 1, 7, 100]]]) / 2, [[1 + 0.5 * np.log(4) / 2]]
    for target in (learner.goals, learner.td_target):
        np.testing.assert_allclose(target(learner.fold(batch), values, values), expected, rtol=1e-6)


def released_learner(base=parts.QLearner, **members):
    """Built by position, with the fourteen arguments of the release."""
    today = learner_of("model.hidden=[] model.dueling=false")
    cls = rlrun.component(type("Mine", (base,), members))
    arguments = (0.1, None, 0, 1e-8, None, today.spaces, today.model, 0.5, 1, 1, 1.0, True)
    return cls(*arguments, *("joint", None)[: 2 * issubclass(base, parts.QLearner)])


def one_update(learner):
    batch = batch_of([0], [0], [1], [1.0])
    state = jax.tree.map(jnp.zeros_like, learner.init(KEY))
    return learner.learn(state, batch, KEY, Step.at(0).after(1))


@pytest.mark.parametrize(
    ("members", "loss"),
    [
        ({}, 0.5),
        ({"goals": lambda self, *args: parts.QLearner.goals(self, *args) + 2}, 4.5),
        ({"miss": lambda self, q, goals: (7 * (goals - q)[:, 0],) * 2}, 7),
        ({"best": lambda self, jump, estimates, picks: jnp.full((1, 1), 2.0)}, 2),
        (
            {"fold": lambda self, b: parts.QLearner.fold(self, b)._replace(reward=jnp.ones(1) * 4)},
            8,
        ),
        ({"estimates": lambda self, params, obs, key: jnp.full((1, 1, 3), 6.0)}, 2),
    ],
    ids=lambda value: next(iter(value), "nothing") if isinstance(value, dict) else "",
)
def test_an_override_of_a_released_method_is_obeyed(members, loss):
    assert one_update(released_learner(**members))[1].metrics["loss"] == loss


def test_overrides_of_the_gradient_step_and_the_target_update_are_obeyed():
    learner = released_learner(
        descend=lambda self, params, moments, grads, step: (grads, moments),
        follow=lambda self, target, params, step: jax.tree.map(lambda p: 3 * p, params),
    )
    params, (target, moments) = one_update(learner)[0]
    assert (params["choices"]["bias"][0], target["choices"]["bias"][0]) == (-1, -3)
    assert moments.count == 0


def test_a_value_learner_needs_both_methods_and_has_no_keys_of_dqns_loss():
    learner = released_learner(
        parts.ValueLearner,
        goals=lambda self, jump, estimates, picks: jump.goal(jnp.full((1, 1), 4.0)),
        miss=lambda self, q, goals: ((goals - q)[:, 0],) * 2,
    )
    assert one_update(learner)[1].metrics["loss"] == 3
    assert "td_error" not in [field.name for field in dataclasses.fields(learner) if field.init]
    with pytest.raises(NotImplementedError):
        one_update(released_learner(parts.ValueLearner))


def test_a_released_learner_takes_todays_optimizers_unless_it_has_its_own_of_that_name():
    sgd = dataclasses.replace(released_learner(), optimizer="sgd", lr=0.25)
    assert one_update(sgd)[0].params["choices"]["bias"][0] == 0.25
    own = released_learner(optimizer=property(lambda self: optax.sgd(9.0)))
    assert one_update(own)[0].params["choices"]["bias"][0] == pytest.approx(0.1, rel=1e-4)


def test_a_plug_in_keeps_its_own_meaning_of_a_key_that_was_added_since():
    Path("own_rate.py").write_text(
        "import rlrun\n@rlrun.component\nclass Mine:\n    critic_lr: float = 0.25\n"
    )
    assert config_of("algo=sac learner._target_=own_rate:Mine").learner["critic_lr"] == 0.25


def test_a_released_method_on_todays_class_is_refused_and_not_ignored():
    Path("half_moved.py").write_text(
        "import rlrun\nfrom rlrun import parts\n@rlrun.component\n"
        "class Mine(parts.DQNLearner):\n    def goals(self, *args): ...\n"
    )
    result = cli("train learner._target_=half_moved:Mine")
    assert (result.exit_code, "Name it td_target" in result.stderr) == (2, True)


def test_records_unpack_as_the_released_tuples_whatever_they_have_gained():
    outcome = rlrun.Outcome("obs", 1.0, True, False, info={"x": 2})
    assert (*outcome, len(outcome), outcome[1:3]) == ("obs", 1.0, True, False, 4, (1.0, True))
    assert rlrun.Outcome._make(outcome) == outcome._replace(info=None)
    batch = parts.Batch("window", stored="a")._replace(origin="b")
    assert (batch.valid, batch.indices, batch.stored, batch.origin) == ("a", "b", "a", "b")
    assert batch._asdict() == {"window": "window", "stored": "a", "weight": None, "origin": "b"}


def test_a_required_field_may_follow_those_that_have_gained_a_default():
    @rlrun.component
    class Mine(parts.EpsGreedy):
        floor: float

    assert Mine(1.0, 0.1, 10, "linear", 0.5).floor == Mine(floor=0.5).floor == 0.5
    with pytest.raises(TypeError, match="floor"):
        Mine()
