"""Several add-ons at once, and the names of every part's metrics."""

from pathlib import Path

import numpy as np
import pytest
import yaml

import rlrun
from rlrun.core.metrics import merge_metrics
from support.helpers import TINY, assert_same_state, cli, config_of, jax_env, metrics, tensors

DIRS = {"config_dirs": [Path("conf")]}


@pytest.fixture(autouse=True)
def two_addons(empty_folder):
    Path("conf/addon").mkdir(parents=True)
    Path("conf/addon/double.yaml").write_text("_target_: support.parts.Affine\ntimes: 2\n")
    Path("conf/addon/shift.yaml").write_text("_target_: support.parts.Affine\nplus: 1\n")


@pytest.mark.slow
def test_they_apply_in_order_keep_their_own_state_and_overwrite_no_metric():
    line = (
        f"{jax_env('Count3')} {TINY} addon=[double,shift] addon.shift.plus=3 "
        "learner._target_=support.parts:Reporter"
    )
    run = rlrun.train(line, config_dir="conf")
    last = metrics(run.run_dir)[-2]
    expected = {
        **{f"double/{name}": 1 for name in ("seen", "loss", "return", "updates")},
        **{f"shift/{name}": 2 for name in ("seen", "loss", "return", "updates")},
        **dict.fromkeys(["reward", "learner/return", "learner/eps"], 5),
        "return": 3,
        "eps": 0.05,
        "updates": 90,
    }
    assert {name: last[f"train/{name}"] for name in expected} == expected
    state = tensors(run.run_dir, prefix="training/agent/addons/")
    assert [state[f"training/agent/addons/{n}/calls"] for n in (0, 1)] == [90, 90]
    assert not np.array_equal(*(state[f"training/agent/addons/{n}/key"] for n in (0, 1)))

    schedules = "policy.eps_decay_steps=80 learner.lr_decay_steps=400"
    half = rlrun.train(f"{line} train.steps=200 {schedules}", config_dir="conf")
    assert_same_state(rlrun.resume(half.run_dir, ["train.steps=400"]).run_dir, run.run_dir)


def test_a_name_that_one_part_uses_stays_short_and_no_two_names_meet():
    merged = merge_metrics([("a", {"x": 1, "y": 2, "b/y": 3}), ("b", {"y": 4, "z": 5})], ["z"])
    assert merged == {"x": 1, "a/y": 2, "b/y": 3, "b/b/y": 4, "b/z": 5}


@pytest.mark.parametrize(
    ("line", "same"),
    [
        ("addon=[icm] addon.scale=2", "addon=icm addon.scale=2"),
        ("addon=icm addon.icm.scale=2", "addon=icm addon.scale=2"),
        ("addon=[]", "addon=none"),
        ("addon=[none,icm]", "addon=icm"),
    ],
)
def test_a_list_of_one_is_that_add_on(line, same):
    assert config_of(line) == config_of(same)


@pytest.mark.slow
def test_a_list_survives_being_stored_and_swapped():
    line = "addon=[shift,icm] addon.icm.scale=2"
    config = config_of(line, **DIRS)
    assert (config.exp_name, config.addon["shift"]["plus"]) == ("cartpole_shift_icm_dqn_seed0", 1)
    Path("stored.yaml").write_text(cli(f"train --cfg job --config-dir conf {line}").stdout)
    assert yaml.safe_load(Path("stored.yaml").read_text())["addon"]["name"] == ["shift", "icm"]
    stored = {"config_file": Path("stored.yaml")}
    assert config_of("", **stored) == config  # With no --config-dir.
    for change in ("addon=icm", "addon=[icm,double]"):
        assert config_of(change, **stored, **DIRS) == config_of(f"{line} {change}", **DIRS)


def test_a_presets_values_reach_the_add_on_that_they_were_tuned_for():
    addon = config_of("preset=maze_icm_onppo addon=[shift,icm]", **DIRS).addon
    assert (addon["icm"]["updates"], "updates" in addon["shift"]) == (4, False)


def test_a_recipe_selects_several():
    Path("conf/algo").mkdir()
    Path("conf/algo/both.yaml").write_text(
        "# @package _global_\ndefaults:\n  - override /addon: [shift, icm]\n"
        "addon:\n  icm:\n    scale: 2\n"
    )
    expected = config_of("algo=dqn addon=[shift,icm] addon.icm.scale=2", **DIRS).addon
    assert config_of("algo=both", **DIRS).addon == expected
    assert config_of("algo=both addon=icm", **DIRS).addon["scale"] == 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("addon=[icm,icm]", "twice"),
        ("addon=[icm,shfit]", "Did you mean 'shift'"),
        ("addon=[shift,icm] addon.scale=1", "Did you mean 'addon.icm.scale'"),
        ("addon=[shift,icm] addon.icm.scal=1", "Did you mean 'addon.icm.scale'"),
        ("addon=[shift,icm] addon.icm.scale=-1", "addon.icm.scale must be"),
        ("addon=[shift,icm] addon.icm=1", "a section of keys"),
        ("addon=[shift,icm] addon.icm._target_=null", "must name a class"),
    ],
)
def test_a_mistake_is_named(line, message):
    with pytest.raises(rlrun.UsageError, match=message):
        config_of(line, **DIRS)
