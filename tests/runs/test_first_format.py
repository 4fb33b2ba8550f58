"""Runs of format 1, with their plug-ins after the upgrade steps of the changelog."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import rlrun
from rlrun import parts
from rlrun.assembly.build import Builder
from rlrun.runs import migrations
from rlrun.runs.migrations import MOVED_TARGETS
from rlrun.system.importing import import_object
from support.batches import batch_of
from support.helpers import REPO, cli, config_of, metrics, tensors

RELEASE = REPO / "tests/fixtures/format_1"
RUNS = sorted(path.name for path in (RELEASE / "algorithms").iterdir())


@pytest.fixture(autouse=True)
def users_folder(empty_folder):
    shutil.copytree(RELEASE / "extend", ".", dirs_exist_ok=True)


@pytest.mark.slow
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


@pytest.mark.parametrize("old", [old for old in MOVED_TARGETS if old.count(".") == 3])
def test_a_released_target_names_todays_class(old):
    migrated = migrations.config({"learner": {"_target_": old}}, Path())["learner"]["_target_"]
    found = import_object(migrated)
    assert f"{found.__module__}.{found.__name__}" == MOVED_TARGETS[old]


def test_the_released_example_bootstraps_from_the_mellowmax():
    line = "env=maze learner=mellowmax learner.omega=2 learner.gamma=0.5"
    learner = Builder(1).setup(config_of(line, config_dirs=[Path("conf")])).agent.learner
    batch = batch_of([0], [0], [1], [1.0], next_mask=[[[False, True, True, False]]])
    values, expected = np.log([[[100.0, 1, 7, 100]]]) / 2, [[1 + 0.5 * np.log(4) / 2]]
    target = learner.td_target(learner.n_step_transition(batch), values, values)
    np.testing.assert_allclose(target, expected, rtol=1e-6)


def test_a_required_field_may_follow_those_that_have_gained_a_default():
    @rlrun.component
    class Mine(parts.EpsGreedy):
        floor: float

    assert Mine(1.0, 0.1, 10, "linear", 0.5).floor == Mine(floor=0.5).floor == 0.5
    with pytest.raises(TypeError, match="floor"):
        Mine()
