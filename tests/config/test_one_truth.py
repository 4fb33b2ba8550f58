"""Every command reads the config that training ran with, and reads it within limits."""

import json
import shlex
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rlrun
from rlrun.config import yaml_files
from rlrun.config.compose import amend
from rlrun.config.request import Request
from rlrun.core.escaping import escape
from rlrun.runs.files import from_json, to_json
from support.helpers import REPO, TINY, cli, config_of, train

AWKWARD = [
    "1e3",
    "on",
    "null",
    "0o17",
    "1_000",
    "${x}",
    "\\${x}",
    "a.b",
    "__pairs__",
    "",
    " é ",
    "~",
]
TEXT = st.sampled_from(AWKWARD) | st.text("ab1 .:#'\"\\${}\n", max_size=5)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXT
VALUES = st.recursive(
    SCALARS,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.integers(-2, 2) | st.sampled_from([0.5, "x", "1e3", "__pairs__"]), inner
        )
    ),
    max_leaves=6,
)


@pytest.mark.slow
@settings(max_examples=60)
@given(VALUES)
def test_an_envs_argument_comes_back_from_each_file_with_its_types(tmp_path_factory, value):
    config = Request.of({"env.kwargs.x": escape(value)}).config().to_dict()
    file = tmp_path_factory.getbasetemp() / "config.yaml"
    file.write_text(yaml_files.dump(config))
    from_files = amend(yaml_files.read(file), {}), amend(from_json(to_json(escape(config))), {})
    assert {repr(each.env.kwargs["x"]) for each in from_files} == {repr(value)}


@pytest.mark.slow
@pytest.mark.parametrize("version", [1, 2])
def test_eval_builds_the_env_that_training_built(version):
    from safetensors import safe_open
    from safetensors.numpy import load_file, save_file

    run = train(f"env=gym env.id=support.odd_envs:Priced +env.kwargs.prices={{0:5}} {TINY}")
    if version == 1:
        file = run.run_dir / "checkpoints/last.safetensors"
        with safe_open(file, "numpy") as opened:
            header = json.dumps(from_json(opened.metadata()["rlrun"]))
        save_file(load_file(file), file, {"format_version": "1", "rlrun": header})
    assert json.loads(cli(f"eval {run.run_dir} --json").stdout)["mean"] == run.eval_return == 10


def test_a_released_config_keeps_its_behaviour_where_new_runs_have_better_defaults():
    stored = REPO / "tests/fixtures/format_1/algorithms/sac/config.yaml"
    for line, is_new in (("", False), ("seed=3 buffer=prioritized", False), ("algo=sac", True)):
        config = config_of(line, config_file=None if is_new else stored)
        assert config.learner["target_unit"] == ("updates" if is_new else "steps")
        assert config.train.distinct_keys == config.model["dueling_streams"] == is_new


def bomb(line, first):
    return "\n".join([first, *(line.format(n=n + 1, m=n) for n in range(25))])


@pytest.mark.parametrize(
    "text",
    [
        bomb("a{n}: &a{n} [*a{m}, *a{m}, *a{m}]", "a0: &a0 [x]"),
        "a: &a [*a]",
        "a: &a {b: *a}",
        "a: " + "[" * 200 + "]" * 200,
        "a: " + "{b: " * 20_000,
        bomb("a{n}: ${{a{m}}}${{a{m}}}${{a{m}}}", "a0: x"),
        bomb("a{n}: ['${{..a{m}}}', '${{..a{m}}}']", "a0: x"),
        "exp_name: " + "${" * 300 + "seed" + "}" * 300,
        "# " + "x" * 11_000_000,
    ],
    ids=range(9),
)
@pytest.mark.parametrize(
    "way", ["--config conf/experiment/a.yaml", "--config-dir conf +experiment=a"]
)
def test_a_file_past_a_limit_is_refused_in_one_line(text, way):
    Path("conf/experiment").mkdir(parents=True)
    Path("conf/experiment/a.yaml").write_text(f"# @package _global_\n{text}")
    result = cli(f"check {way}")
    assert result.exit_code == 2
    assert "the limit of" in result.stderr and result.stderr.count("\n") == 1


def test_overrides_past_a_limit_are_refused():
    holds_itself = []
    holds_itself.append(holds_itself)
    for overrides in (["seed=" + "[" * 200 + "]" * 200], {"env.kwargs.x": holds_itself}):
        with pytest.raises(rlrun.UsageError, match="the limit of"):
            rlrun.train(overrides)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("learner.learning_rate", "learner.lr"),
        ("total_timesteps", "train.steps"),
        ("buffer.buffer_size", "buffer.capacity"),
        ("learner.learning_starts", "train.warmup"),
        ("algo=onppo ent_coef", "learner.entropy_coef"),
        ("algo=onppo learner.n_steps", "train.rollout"),
    ],
)
def test_another_librarys_name_leads_to_ours(theirs, ours):
    assert f"Did you mean '{ours}'?" in cli(f"check {theirs}=1").stderr


def test_names_stay_text():
    assert config_of("exp_name=${HOME}_${seed}").exp_name == "${HOME}_0"
    printed = cli(f"train {TINY} run_dir=-x").stdout
    command = next(line for line in printed.splitlines() if "rlrun eval" in line)
    assert cli(shlex.join(shlex.split(command)[1:])).exit_code == 0


@pytest.mark.slow
def test_other_tasks_are_ranked_apart_and_a_method_keeps_its_colour():
    for algo, steps in (("dqn", 9), ("mddqn", 9), ("dqn", 99), ("mddqn", 99)):
        run = train(f"{TINY} algo={algo} run_dir=runs/{algo}{steps}").run_dir
        config = yaml_files.read(run / "config.yaml")
        config["env"]["kwargs"] = {"x": "\x1b[31m"} if steps == 9 else {}
        (run / "config.yaml").write_text(yaml_files.dump(config))
        result = json.loads((run / "result.json").read_text())
        best = (algo == "dqn") == (steps == 9)
        (run / "result.json").write_text(json.dumps(result | {"eval_return": 1000.0 + best}))
    groups = json.loads(cli("compare runs --json").stdout)
    assert [group["p_best_better"] for group in groups] == [None, None, 1, 1]
    assert len({group["task"] for group in groups}) == 2

    table = cli("compare runs --plot curves.svg").stdout
    rows = [line for line in table.splitlines() if "algo=" in line and "1,00" in line]
    assert len(rows) == 4 and sum("env.kwargs.x=" in row for row in rows) == 2
    ET.parse("curves.svg")
    colours = {}
    for entry in Path("curves.svg").read_text().split("<!-- algo=")[:-1]:
        colours[len(colours)] = entry[entry.rindex("stroke: #") :][:15]
    labels = [part[:3] for part in Path("curves.svg").read_text().split("<!-- algo=")[1:]]
    assert len(set(zip(labels, colours.values(), strict=True))) == 2
