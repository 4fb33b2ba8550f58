"""The installed command, from another folder."""

import os
import pty
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from rlrun.cli.summary import draw_curve
from rlrun.config import catalog
from rlrun.conformance.fixture import Subject
from rlrun.system import importing
from support.helpers import REPO, RLRUN, TINY, cli, finish, result_of, start


@pytest.mark.parametrize("line", ["--help", "list", "train --help"])
def test_help_and_list_import_nothing_heavy(line):
    out, err = finish(start(line, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}))
    assert "train" in out or "cartpole" in out
    assert not re.search(r"\| +(jax|hydra|numpy|gymnasium)$", err, re.MULTILINE)


def test_list_says_which_actions_each_algorithm_takes():
    lines = cli("list algo").stdout.splitlines()[1:]
    assert [line.split()[0] for line in lines] == list(catalog.options("algo"))
    for line in lines:
        said, kinds = line.partition("Actions:")[2], Subject([f"algo={line.split()[0]}"]).kinds
        assert ("multi-discrete" in said, "Box" in said) == (
            "masked" in kinds,
            "continuous" in kinds,
        )
    assert "Did you mean 'algo'" in cli("list algos").stderr


def test_a_mistyped_flag_is_told_with_the_nearest():
    result = cli("train --multirn")
    assert result.exit_code == 2
    assert "--multirun" in result.stderr


def test_a_missing_extra_names_the_command_that_installs_it(monkeypatch):
    monkeypatch.setitem(importing.EXTRAS, "box2d", ("a_module_that_is_not_there",))
    for line in ("env=lunarlander", "env=gym env.id=LunarLander-v3"):
        result = cli(f"train {line}")
        assert result.exit_code == 2
        assert re.search(r"pip install .*\[box2d\]", result.stderr)


def suggestions(summary):
    lines = summary.split("Next:\n")[1].splitlines()
    return [line.strip().removeprefix("rlrun ") for line in lines]


@pytest.mark.slow
def test_a_users_module_trains_in_plain_text_and_the_suggested_commands_work(tmp_path):
    shutil.copy(REPO / "tests/support/gym_envs.py", "my_env.py")
    with Path("my_env.py").open("a") as module:
        module.write("print('chatter')\ngym.register('Mine-v0', Count3)\n")
    out, err = finish(
        start(f"train env=gym env.id=my_env:Mine-v0 {TINY} log.every=40 env.manager=base")
    )
    assert "\x1b" not in out + err
    assert "steps 400/400" in err and "chatter" not in out
    assert "Training return" in out and "Run folder: runs/gym_dqn_seed0" in out
    # More seeds are only suggested for a healthy run, and no agent can beat random play here.
    assert "no better than random" in out
    (evaluate,) = suggestions(out)
    healthy = f"train env=gym env.id=my_env:Mine-v0 {TINY} log.every=40 eval.episodes=0"
    sweep = suggestions(finish(start(healthy))[0])[-1]
    assert "Return 3 " in finish(start(evaluate))[0]
    assert "4 of 4 runs finished" in finish(start(sweep))[0]
    # From elsewhere, the module is found where the run was started.
    finish(start(f"resume {tmp_path}/runs/gym_dqn_seed0 train.steps=440", cwd=tmp_path / "runs"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("", ["steps/s", "left", "return", "loss", "ε", "400/400"]),
        ("-m seed=0,1", ["0_seed=0", "1_seed=1", "2 finished"]),
    ],
)
def test_a_terminal_gets_a_live_table(line, words):
    ours, theirs = pty.openpty()
    environ = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    process = subprocess.Popen(
        [RLRUN, "train", *f"{TINY} {line}".split()],
        stderr=theirs,
        stdout=subprocess.PIPE,
        env=environ,
    )
    os.close(theirs)
    shown = b""
    with pytest.raises(OSError):  # How a terminal ends.
        while True:
            shown += os.read(ours, 4096)
    finish(process)
    assert b"\x1b[" in shown
    assert [word for word in words if word not in shown.decode()] == []


@pytest.mark.slow
def test_a_second_run_with_another_seed_rate_and_length_compiles_nothing(tmp_path):
    environ = {k: v for k, v in os.environ.items() if not k.startswith("JAX_")} | {
        "XDG_CACHE_HOME": str(tmp_path)
    }
    out, err = finish(start(f"train {TINY} --quiet", env=environ))
    assert "Training in" not in err and "Next" not in out
    compiled = set(Path("rlrun/compiled").iterdir())
    finish(start(f"train {TINY} seed=1 learner.lr=0.5 train.steps=800", env=environ))
    assert compiled and set(Path("rlrun/compiled").iterdir()) == compiled


@pytest.mark.slow
def test_the_wheel_carries_the_configs_and_works_from_any_folder():
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", Path.cwd()],
        cwd=REPO,
        check=True,
    )
    with zipfile.ZipFile(next(Path().glob("*.whl"))) as wheel:
        wheel.extractall("site")
    script = "import rlrun.config.catalog as c, rlrun.cli.app as a; print(c.CONF); a.app()"
    command = [sys.executable, "-c", script, "train", "-m", *shlex.split(TINY), "run_dir=sweep"]
    out = subprocess.check_output(
        command, env=os.environ | {"PYTHONPATH": str(Path("site").resolve())}, text=True
    )
    assert out.splitlines()[0] == str(Path("site/rlrun/conf").resolve())
    assert result_of("sweep/0_cartpole_dqn_seed0")["status"] == "finished"


def test_a_run_does_not_claim_all_of_a_gpus_memory(monkeypatch):
    monkeypatch.delenv("XLA_PYTHON_CLIENT_PREALLOCATE", raising=False)
    assert "this config can train" in cli("check").stdout
    assert os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false"


def test_a_printed_config_is_utf_8_in_any_locale():
    environ = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert "exp_name: été" in finish(start("train --cfg job exp_name=été", env=environ))[0]


def test_the_curve_shows_its_plateau_up_to_the_last_step():
    top, *_, bottom, _, axis = draw_curve([0, 50, 100], [1, 500, 500], width=45).splitlines()
    assert top.startswith("500 │") and top.endswith("⠉" * 19)
    assert bottom.startswith("  1 │") and bottom[5] != "⠀"
    assert axis.endswith("100 steps")
