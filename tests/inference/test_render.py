import json
from pathlib import Path

import pytest

from support.helpers import cli

ENVS = """
from support.info_envs import Coin

class Text(Coin):
    metadata = {"render_modes": ["ansi"], "render_fps": 1000}
    def __init__(self, render_mode=None):
        super().__init__()
        self.render_mode = render_mode
    def render(self):
        return f"<{self.time}>"
"""


def test_an_env_that_draws_text_shows_each_step_and_scores_as_without():
    Path("drawn.py").write_text(ENVS)
    line = "eval --policy random env=gym env.id=drawn:Text --episodes 2 --json"
    shown = cli(f"{line} --render")
    assert shown.stderr.split() == ["<1>", "<2>", "<3>", "<4>"] * 2
    assert json.loads(shown.stdout) == json.loads(cli(line).stdout)


@pytest.mark.extras
@pytest.mark.parametrize("env", ["cartpole", "maze"])
def test_a_jax_env_gets_a_window(env, monkeypatch):
    import pygame

    frames = []
    monkeypatch.setattr(pygame.display, "flip", lambda: frames.append(None))
    result = cli(f"eval --policy random env={env} --episodes 1 eval.max_steps=3 --render")
    assert result.exit_code == 0 and len(frames) == 4, result.output


@pytest.mark.extras
@pytest.mark.parametrize(
    ("env", "message"),
    [("gym env.id=support.info_envs:Coin", "takes no render_mode"), ("cue", "renders no image")],
)
def test_an_env_that_cannot_draw_says_so(env, message):
    result = cli(f"eval --policy random env={env} --render")
    assert result.exit_code == 2 and message in result.stderr
