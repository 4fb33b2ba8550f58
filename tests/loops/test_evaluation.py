import json

import numpy as np
import pytest

import rlrun
from support.helpers import TINY, cli, jax_env, metrics, train


def evaluate(run, line=""):
    result = cli(f"eval {run} --json {line}")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


@pytest.fixture(scope="module")
def lottery(tmp_path_factory):
    return train(
        f"{jax_env('Lottery')} {TINY} run_dir={tmp_path_factory.mktemp('lottery')}"
    ).run_dir


@pytest.mark.slow
@pytest.mark.parametrize("line", ["", "env.manager=base eval.num_envs=7"])
def test_short_episodes_are_not_favoured(lottery, line):
    played = evaluate(lottery, f"--episodes 400 {line}")
    assert len(played["returns"]) == 400
    assert played["returns"] == played["lengths"]
    assert played["mean"] == pytest.approx(5, abs=4 * 4 / 400**0.5)
    assert played["std"] == pytest.approx(4, abs=0.1)


def test_the_episodes_do_not_depend_on_how_many_envs_play_them(lottery):
    results = [
        evaluate(lottery, f"--episodes 11 env.manager=base eval.num_envs={n}") for n in (1, 4, 16)
    ]
    assert results[0] == results[1] == results[2]
    assert evaluate(lottery, "--episodes 11 env.manager=base seed=1") != results[0]


@pytest.mark.slow
def test_a_state_that_holds_a_random_key_resumes(lottery):
    assert rlrun.resume(lottery, ["train.steps=440"]).steps == 440


@pytest.mark.slow
@pytest.mark.parametrize("manager", ["jax", "base"])
def test_an_endless_episode_is_cut_and_reported(manager, caplog):
    run = train(f"{jax_env('Spoiled')} +env.kwargs.what=nothing env.manager={manager} {TINY}")
    assert run.eval_return == 30
    assert metrics(run.run_dir)[-1]["eval/cut"] == 3
    assert "cut at eval.max_steps=30" in caplog.text
    assert "cut at eval.max_steps=30" in cli(f"eval {run.run_dir}").stderr


@pytest.mark.slow
def test_eval_repeats_the_runs_own_evaluations_and_both_models_are_kept():
    line = f"{TINY} eval.every=40 eval.max_steps=500 learner.lr=0.1 eval.choice_episodes=0"
    runs = (train(f"{line} seed={seed}") for seed in range(20))
    run = next(run for run in runs if run.best_eval_return != run.eval_return)
    scores = [row["eval/return"] for row in metrics(run.run_dir) if "eval/return" in row]
    assert run.best_eval_return == max(scores) > scores[-1] == run.eval_return
    assert evaluate(run.run_dir)["mean"] == run.eval_return
    assert evaluate(run.run_dir, "--checkpoint best")["mean"] == run.best_eval_return
    assert evaluate(run.run_dir, "eval.deterministic=false --episodes 20") != evaluate(
        run.run_dir, "--episodes 20"
    )

    assert len(evaluate(run.run_dir, "env=gym env.id=CartPole-v1")["returns"]) == 3
    misfit = cli(f"eval {run.run_dir} env=acrobot")
    assert misfit.exit_code == 2
    assert "Box([4], float32)" in misfit.stderr and "Box([6], float32)" in misfit.stderr
    assert cli(f"eval {run.run_dir} learner.lr=1").exit_code == 2


def test_the_evaluation_env_may_differ():
    run = train(f"{TINY} +eval.env.kwargs.max_episode_steps=2 eval.env.manager=base")
    assert run.eval_return == 2
    assert (
        np.mean([row["train/length"] for row in metrics(run.run_dir) if "train/length" in row]) > 5
    )
