import pytest

from support.helpers import TINY, cli, train

TUNED = f"{TINY} preset=cartpole_dqn train.steps=48"


def test_a_runs_first_line_shows_what_it_has_from_its_preset():
    first = cli(f"train {TUNED} learner.gamma=0.5").stderr.splitlines()[0]
    assert first.startswith("Preset cartpole_dqn sets ") and "learner.n_step=10" in first
    assert "learner.gamma" not in first and "model.hidden" not in first  # The user's own.
    assert (
        "Preset" not in cli(f"train {TUNED} -q").stderr + cli(f"train {TUNED} preset=none").stderr
    )


def test_on_a_changed_env_it_is_a_warning_also_in_python(caplog):
    train(f"{TUNED} +env.kwargs.max_episode_steps=9")
    assert "learner.n_step=10" in caplog.text
    assert "tuned without this env.kwargs.max_episode_steps" in caplog.text


@pytest.mark.slow
def test_a_sweep_says_it_once():
    result = cli(f"train -m {TUNED} seed=0,1 hydra/launcher=basic")
    assert result.stderr.count("Preset cartpole_dqn sets ") == 1
