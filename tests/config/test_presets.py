"""The rules for everything in conf/."""

import re
from pathlib import Path

import pytest

from rlrun.assembly.needs import check_parts
from rlrun.config import catalog, yaml_files
from rlrun.config.groups import compose_groups
from rlrun.config.part_defaults import with_class_defaults
from rlrun.config.validate import defaults_of, part_class, settable
from rlrun.core import nested
from support.helpers import cli, config_of, setup_of, train

PRESETS = {name: file for name, file in catalog.options("preset").items() if name != "none"}
UNTRAINED = [
    name
    for name, summary in catalog.listing("preset", ())["preset"].items()
    if summary.startswith("Not trained to the end.")
]
OTHER_USES_OF_A_CLASS = {
    "xqc",
    "a2c",
    "offppo",
    "mddqn",
    "r2d2",
    "rainbow",
    "mappo",
    "vdn",
    "crossq",
}


def values_of(name):
    return nested.flatten(yaml_files.read(PRESETS[name]))


def bases_of(file):
    for name in yaml_files.read(file).get("defaults", [])[:-1]:
        yield from bases_of(base := file.parent / f"{name}.yaml")
        yield base


def selection_of(name):
    env, *between, algo = name.split("_")
    part = {"buffer" if option == "her" else "addon": option for option in between}
    return {"env": env, "addon": "none", "algo": algo} | part


@pytest.mark.parametrize("file", sorted(catalog.CONF.rglob("*.*")), ids=lambda file: file.stem)
def test_a_file_is_yaml_with_a_plain_name_and_no_loose_ends(file):
    assert re.fullmatch(r"[a-z0-9_]+\.yaml", file.name)
    assert not re.search(r"\b(to-?do|fix-?me|xxx)\b", file.read_text("utf-8"), re.IGNORECASE)


@pytest.mark.parametrize(
    ("group", "option"),
    [(group, option) for group in catalog.GROUPS for option in catalog.options(group)],
)
def test_an_option_composes_says_what_it_is_and_sets_no_seed(group, option):
    config_of(f"preset=none {group}={option}")  # Refuses a key that nothing takes.
    assert catalog.listing(group, ())[group][option]
    assert not re.search(r"^ *seed:", catalog.options(group)[option].read_text("utf-8"), re.M)


@pytest.mark.slow
@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_applies_by_its_name_and_holds_only_what_differs(name):
    selection, values = selection_of(name), values_of(name)
    line = " ".join(f"{group}={option}" for group, option in selection.items())
    assert config_of(line) == config_of(f"preset={name}")
    assert PRESETS[name].read_text("utf-8").startswith("# @package _global_\n")
    defaults = with_class_defaults(compose_groups(selection | {"preset": "none"}, ()).values)
    for base in bases_of(PRESETS[name]):
        defaults = nested.merge(defaults, yaml_files.read(base))
    values.pop("defaults", None)
    assert nested.differences(nested.nest(values), defaults) == values != {}


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_sets_no_key_that_another_makes_idle(name):
    config, keys = config_of(f"preset={name}"), values_of(name)
    assert "learner.lr_floor" not in keys or config.learner["lr_decay_steps"]
    assert "expert.episodes" not in keys or config.buffer["name"] in ("expert", "mixture")
    assert "model.conv" not in keys or config.model["images"] != "flatten"
    if "policy.eps_decay_steps" in keys:
        assert config.policy["eps_start"] != config.policy["eps_end"]


@pytest.mark.slow
@pytest.mark.extras
@pytest.mark.parametrize("name", PRESETS)
def test_a_presets_parts_fit_its_env(name):
    setup = setup_of(f"preset={name} env.manager=base")
    check_parts(setup.config, setup.agent)
    assert setup.config.train.warmup < setup.config.train.steps


@pytest.mark.slow
@pytest.mark.extras
@pytest.mark.parametrize("name", UNTRAINED)
def test_a_preset_that_is_too_costly_to_train_runs_briefly(name):
    def brief(preset):
        steps = config_of(f"preset={preset}").iteration_steps
        return (
            f"preset={preset} train.warmup=0 train.steps={steps} train.updates=1 env.manager=base "
            "buffer.capacity=400 buffer.batch_size=4 eval.episodes=1 eval.max_steps=5"
        )

    line = brief(name)
    if name.endswith("sqil"):
        line += f" expert.model_path={train(brief(name.replace('sqil', 'dqn'))).run_dir}"
    result = train(line)
    assert (result.status, result.updates) == ("finished", 1)


@pytest.mark.parametrize(
    ("group", "option"),
    [(g, option) for g in catalog.PARTS for option in catalog.options(g) if option != "none"],
)
def test_a_default_is_in_its_class_and_no_option_repeats_it(group, option):
    section = yaml_files.read(catalog.options(group)[option])
    defaults = defaults_of(cls := part_class(group, section))
    assert defaults.keys() == settable(cls).keys()
    assert not [key for key in defaults if section.get(key, ...) == defaults[key]]


@pytest.mark.parametrize("algo", sorted(catalog.options("algo").keys() - OTHER_USES_OF_A_CLASS))
def test_a_learner_that_is_made_in_python_is_that_of_its_algorithm(algo):
    """But for its schedule, which follows the length of a run."""
    section = config_of(f"algo={algo} preset=none").to_dict()["learner"]
    changed = nested.differences(section, defaults_of(part_class("learner", section)))
    assert changed.keys() <= {"name", "_target_", "lr_decay_steps"}


def test_a_field_with_no_default_takes_that_of_the_option_that_its_class_builds_on():
    Path("mine.py").write_text(
        "import rlrun\n@rlrun.component\nclass Mine:\n    tau: float\n    gamma: float = 0.5\n"
    )
    Path("conf/learner").mkdir(parents=True)
    Path("conf/learner/mine.yaml").write_text("defaults: [sac, _self_]\n_target_: mine.Mine\n")
    for line in ("learner=mine", "algo=sac learner._target_=mine.Mine"):
        learner = config_of(f"preset=none {line}", config_dirs=[Path("conf")]).learner
        assert (learner["tau"], learner["gamma"]) == (0.005, 0.5)


def test_a_users_class_starts_from_the_option_that_it_replaces():
    Path("mine.py").write_text(
        "import rlrun\nfrom rlrun import parts\n"
        "@rlrun.component\nclass Mine(parts.DQNLearner):\n    target_every: int = 7\n"
    )
    learner = config_of("preset=none algo=sql learner._target_=mine.Mine").learner
    assert (learner["double"], learner["target_every"]) == (False, 7)


def test_a_replaced_option_reaches_those_that_build_on_it():
    Path("conf/buffer").mkdir(parents=True)
    Path("conf/buffer/uniform.yaml").write_text(
        "_target_: rlrun.parts.UniformReplay\ncapacity: 777"
    )
    assert (
        config_of("preset=none algo=rainbow", config_dirs=[Path("conf")]).buffer["capacity"] == 777
    )


@pytest.mark.parametrize(
    ("setting", "message"),
    [("learner: {atoms: 3}", "Unknown key 'learner.atoms'"), ("model: {noisy: true}", "a replay")],
)
def test_what_a_users_recipe_sets_for_its_own_learner_is_never_dropped(setting, message):
    Path("conf/algo").mkdir(parents=True)
    Path("conf/algo/mine.yaml").write_text(
        f"# @package _global_\ndefaults: [pqn, _self_]\n{setting}"
    )
    assert message in cli("check --config-dir conf algo=mine").stderr


def test_another_learner_under_the_default_recipe_keeps_its_own_target_period():
    assert config_of("env=pendulum learner=sac policy=stochastic").learner["target_every"] == 1
