"""The manual's commands and programs, run as they are written but for their length."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from rlrun.config import catalog
from support.helpers import REPO, cli, config_of

PAGES = [REPO / "README.md", REPO / "CHANGELOG.md", *sorted((REPO / "docs").glob("*.md"))]
MY_ENV = """
import gymnasium as gym


class MyEnv(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = int(self.np_random.integers(2))
        return self.side, {}

    def step(self, action):
        return self.side, float(action == self.side), True, False, {}
"""
"""The file that the README asks its reader for."""


def blocks(page):
    return re.findall(r"```(sh|python)\n(.*?)```", page.read_text(), re.DOTALL)


def commands(code):
    """Those of rlrun. The scripts and pip install things, and are left out."""
    lines = [shlex.split(line, comments=True) for line in code.replace("\\\n", "").splitlines()]
    assert all(re.match(r"rlrun$|pip$|scripts/", line[0]) for line in lines)
    return [line[1:] for line in lines if line[0] in ("rlrun", "scripts/run")]


def cut_short(words):
    """A command that gives its own length in plain digits is short already."""
    if words[0] == "train" and not any(word.startswith("train.steps") for word in words):
        has_env = any(word.startswith(("env", "preset")) for word in words)
        words = [*words, "train.steps=1100", *["eval.episodes=2"] * has_env]
    if words[0] == "tune":
        words = [*words, "algo=sac", "train.steps=1100", "eval.episodes=2", "--budget", "20s"]
    if "env=openspiel" in words:
        words = [*words, "eval.choice_episodes=2"]
    if any(word.startswith("limits.") for word in words):
        words = [*words, "lagrangian.updates=3", "eval.limit_episodes=4"]
    if words[0] in ("eval", "report") and not {"--episodes", "--data"} & set(words):
        words = [*words, "--episodes", "2"]
    line = re.sub(r"n_trials=\d+", "n_trials=2", shlex.join(words))
    return re.sub(r"train.steps=\de\d", "train.steps=1200", line)


@pytest.mark.slow
@pytest.mark.extras
@pytest.mark.parametrize("page", [*filter(blocks, PAGES)], ids=lambda page: page.name)
def test_a_page_runs_from_top_to_bottom(page):
    if page.name == "extending.md":
        shutil.copytree(REPO / "examples/extend", ".", dirs_exist_ok=True)
    if page.name == "simulators.md":
        shutil.copy(REPO / "examples/job_shop.py", ".")
    if page.name == "README.md":
        Path("my_env.py").write_text(MY_ENV)
    steps = []
    for language, code in blocks(page):  # Files come first, as a page opens with its command.
        if named := re.match(r"# (\w+\.py)\n", code):
            Path(named[1]).write_text(code)
        else:
            steps.append((language, code))
    for language, code in steps:
        if language == "python":
            subprocess.run([sys.executable, "-c", code], check=True)
        else:
            for words in commands(code):
                result = cli(cut_short(words))
                assert result.exit_code == 0, result.output


def test_the_programs_in_the_guide_are_the_examples():
    programs = [code for language, code in blocks(REPO / "docs/extending.md") if language != "sh"]
    for name, code in zip(["mellowmax", "kl_penalty", "count_bonus"], programs, strict=True):
        assert (REPO / f"examples/extend/{name}.py").read_text().endswith(code)


@pytest.mark.parametrize("algo", catalog.options("algo"))
def test_the_architecture_page_leads_to_each_algorithms_file(algo):
    module = config_of(f"algo={algo}").learner["_target_"].rpartition(".")[0]
    link = f"(../src/{module.replace('.', '/')}.py)"
    rows = [row.split("|") for row in (REPO / "docs/architecture.md").read_text().splitlines()]
    assert any(f"`{algo}`" in row[1] and link in row[2] for row in rows if len(row) > 3)


@pytest.mark.slow
def test_the_config_reference_is_up_to_date():
    reference = runpy.run_path(str(REPO / "scripts/reference.py"))
    assert reference["PAGE"].read_text("utf-8") == reference["page"](), "Run scripts/reference.py"


def test_the_results_name_every_preset():
    page = (REPO / "docs/results.md").read_text()
    presets = [file.stem for file in (REPO / "conf/preset").glob("*_*.yaml")]
    assert [name for name in presets if not re.search(rf"[`=]{name}\b", page)] == []


def test_the_scripts_find_their_tables_and_replace_only_a_measured_row(monkeypatch):
    monkeypatch.syspath_prepend(REPO / "scripts")
    from benchmarks import defaults, features, limits, results

    before = (REPO / results.PAGE).read_text()
    assert features.TABLE.search(before) and defaults.TABLES.search(before)
    assert limits.TABLE.search(before)
    results.PAGE.parent.mkdir()
    results.PAGE.write_text(before)
    results.write_rows([new := "| `cartpole_dqn` | 1 | 2 s | **3** | all 3 |  |"])
    pairs = zip(before.splitlines(), results.PAGE.read_text().splitlines(), strict=True)
    assert [(old.split("`")[1], line) for old, line in pairs if old != line] == [
        ("cartpole_dqn", new)
    ]


def test_the_readme_leads_to_every_page():
    readme = (REPO / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(REPO)})" not in readme] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"""(?:\]\(|src=")(?!http)([^)#"]+)#?([^)"]*)""", page.read_text()
    ):
        assert (page.parent / target).exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings
            ]
