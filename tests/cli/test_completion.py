from pathlib import Path

import pytest
from typer.testing import CliRunner

from rlrun.cli.app import app


def bash(*words):
    """What bash is offered for the last word. It splits words at `=`."""
    environ = {"COMP_WORDS": "\n".join(["rlrun", *words]), "COMP_CWORD": str(len(words))}
    environ["_RLRUN_COMPLETE"] = "complete_bash"
    return CliRunner().invoke(app, env=environ, prog_name="rlrun").stdout.split()


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        ("co", "collect compare conform"),
        ("train --mu", "--multirun"),
        ("list p", "policy preset"),
        ("train pres", "preset= preset=VALUE"),
        ("train algo = q", "qmix qrdqn qsigma"),
        ("train seed = 0 addon =", "icm none rnd"),
        ("train -m algo = dqn,q", "dqn,qmix dqn,qrdqn dqn,qsigma"),
        (
            "train algo = dqn learner.lr",
            "learner.lr= learner.lr_decay_steps= learner.lr_floor= learner.lr_restarts= "
            "learner.lr_warmup_steps=",
        ),
        ("resume run train.ste", "train.steps= train.steps=VALUE"),
        ("train seed =", ""),
        ("train --config-dir mine env = ma", "maze magic"),
    ],
)
def test_bash_completes_commands_groups_options_and_keys(words, offered):
    Path("mine/env").mkdir(parents=True)
    Path("mine/env/magic.yaml").write_text("id: Magic-v0\n")
    assert sorted(bash(*words.split())) == sorted(offered.split())


@pytest.mark.parametrize("text", [b"lr: [", b"- a list", b"\xff", b""])
def test_a_broken_file_does_not_spoil_the_keys_of_others(text):
    Path("mine/learner").mkdir(parents=True)
    Path("mine/learner/broken.yaml").write_bytes(text)
    Path("mine/learner/sound.yaml").write_text("zeal: 1\nzest: 2\n")
    assert bash("train", "--config-dir", "mine", "learner.ze") == ["learner.zeal=", "learner.zest="]


def test_a_shell_that_keeps_a_word_whole_gets_whole_words():
    environ = {
        "_RLRUN_COMPLETE": "complete_zsh",
        "_TYPER_COMPLETE_ARGS": "rlrun train seed=0 env=car",
    }
    assert '"env=cartpole"' in CliRunner().invoke(app, env=environ, prog_name="rlrun").stdout
