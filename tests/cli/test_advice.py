"""Whatever a message tells the user to type is typed here."""

import ast
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer.main

from rlrun.cli.app import app
from support.helpers import REPO, TINY, cli, train

COMMANDS = typer.main.get_command(app).commands
SHORT = f"{TINY} train.steps=48"


def flags(command):
    return {flag for parameter in COMMANDS[command].params for flag in parameter.opts}


def follow_next(result):
    """Run what a summary suggests, and return the names of those commands."""
    lines = result.stdout.partition("Next:\n")[2].splitlines()
    suggested = [shlex.split(line) for line in lines]
    for program, *arguments in suggested:
        if program == "rlrun":
            followed = cli(shlex.join(arguments) + " --cfg job" * (arguments[0] == "train"))
            assert followed.exit_code == 0, followed.output
    return [words[1] for words in suggested]


def test_every_flag_in_a_message_exists_for_the_command_that_it_names():
    every, seen = set().union(*map(flags, COMMANDS)), set()
    for file in (REPO / "src/rlrun").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            text = node.value if isinstance(node, ast.Constant) else None
            for sentence in re.split(r"[.,;] ", text) if isinstance(text, str) else ():
                named = re.search(rf"rlrun ({'|'.join(COMMANDS)}) ", sentence)
                found = set(re.findall(r"(?<= )--[a-z][a-z-]+", sentence))
                assert found - {"--help"} <= (flags(named[1]) if named else every), (file, sentence)
                seen |= found
    assert {"--multirun", "--trust", "--allow-gaps"} <= seen


@pytest.mark.parametrize("command", ["eval RUN", "collect RUN --out data", "resume RUN"])
def test_a_command_that_cannot_sweep_does_not_suggest_it(command):
    run = str(train(SHORT).run_dir)
    result = cli(f"{command.replace('RUN', run)} env.kwargs.x=1,2")
    assert result.exit_code == 2 and "write 'env.kwargs.x=[1,2]'" in result.stderr
    assert "--multirun" not in result.stderr
    assert "[" not in cli(f"{command.replace('RUN', run)} seed=1,2").stderr


def test_what_is_suggested_after_a_run_works_and_repeats_no_seed():
    result = cli(f"train {TINY} eval.episodes=0 seed=2 'run_dir=-my run'")
    assert follow_next(result) == ["eval", "train"] and "seed=3,4,5,6" in result.stdout


@pytest.mark.extras
def test_a_run_with_no_env_is_not_told_to_evaluate():
    rows = [f"{n % 7},{n % 2},1,{int(n % 10 == 9)}" for n in range(40)]
    Path("log.csv").write_text("\n".join(["obs,action,reward,terminated", *rows]))
    line = "env=none algo=bc expert.data_path=log.csv model.hidden=[16] log.tensorboard=false"
    assert follow_next(cli(f"train {line} train.steps=40")) == ["train"]


@pytest.mark.slow
@pytest.mark.parametrize(("episodes", "suggested"), [(3, ["compare"]), (0, [])])
def test_a_sweep_is_only_plotted_if_it_has_scores(episodes, suggested):
    result = cli(f"train -m {SHORT} seed=0,1 eval.episodes={episodes} hydra/launcher=basic")
    assert result.exit_code == 0 and follow_next(result) == suggested


def test_tensorboard_is_named_by_its_path_if_the_shell_would_not_find_it(monkeypatch):
    monkeypatch.setenv("PATH", "")
    result = cli(f"train {SHORT} log.tensorboard=true")
    program, *arguments = shlex.split(result.stdout.splitlines()[-1])
    assert Path(program) == Path(sys.executable).with_name("tensorboard")
    inspect = [sys.executable, "-m", "tensorboard.main", *arguments, "--inspect"]
    assert "eval/return" in subprocess.run(inspect, capture_output=True, text=True).stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "pattern"),
    [
        ("env.wrappers=[FlattenObservation]", r"Add (\S+)\."),
        ("env=cartpole env.id=Acrobot-v1", r"Use (.+)\."),
        ("env=pendulum algo=dqn", r"set (\S+)"),
        ("env=twostep algo=dqn", r"Use (\S+),"),
        ("algo=idqn", r"Use (\S+)\."),
        ("policy=gaussian_noise", r"Use (\S+)"),
        ("buffer=rollout", r"Use (\S+)"),
        ("model=cnn", r"Use (\S+)\."),
        ("train.offline=true", r"set (\S+)\."),
        ("device=tpu", r"Use (\S+)"),
    ],
)
def test_a_refusals_advice_mends_the_config(line, pattern):
    advice = re.search(pattern, cli(f"check model.hidden=[16] {line}").stderr)[1]
    result = cli(f"check model.hidden=[16] {line} {advice}")
    assert result.exit_code == 0, result.output


def test_a_finished_run_goes_on_as_it_says():
    run = train(f"{SHORT} train.stop_return=0").run_dir
    assert "add train.stop_return=null." in cli(f"resume {run}").stderr
    assert "add a larger train.steps=N" in cli(f"resume {run} train.stop_return=null").stderr
    assert "Finished 56 steps" in cli(f"resume {run} train.stop_return=null train.steps=56").stdout
