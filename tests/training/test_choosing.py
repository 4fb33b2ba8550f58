"""The model that a run hands over, and the episodes that choose it and score it."""

import json
from pathlib import Path

import numpy as np
import pytest

import rlrun
from rlrun.actor import Deployed
from rlrun.core.metrics import FAULTS
from rlrun.loops.evaluation import EpisodeStats, Series
from rlrun.training import choosing
from support.helpers import (
    TINY,
    assert_same_state,
    cli,
    config_of,
    metrics,
    tensors,
    train,
    train_until,
)

NOISE = "env=gym env.manager=jax env._target_=support.budget_envs:Noise"


def chosen_among(line="", **candidates):
    """Each candidate is its mean return and its mean cost. Returns the choice and who played."""
    played = []

    def play(name, episodes):
        played.append(name)
        assert episodes.series == Series.CHOICE
        count, (earns, costs) = len(episodes.numbers), candidates[name]
        shared = np.resize([1.0, -1.0], count)
        sums = {"info_sum/wear": costs + shared}
        stats = EpisodeStats(
            earns + 100 * shared,
            np.ones(count),
            shared < -9,
            dict.fromkeys(FAULTS, 0),
            sums,
            shared,
            shared,
        )
        return choosing.Played(stats, stats.returns)

    return choosing.choose(list(candidates), play, config_of(f"preset=none {line}")), played


def test_a_small_gain_shows_at_once_since_the_episodes_are_paired():
    assert chosen_among(last=(1, 0), average=(1.1, 0), best=(0, 0)) == (
        "average",
        ["last", "average", "best"],
    )


def test_a_tie_goes_to_the_last_weights_after_all_rounds_or_a_quarter_of_the_steps():
    assert chosen_among(last=(1, 0), best=(1, 0)) == ("last", ["last", "best"] * 3)
    assert chosen_among("train.steps=70", last=(1, 0), best=(1, 0))[1] == ["last", "best"]


@pytest.mark.parametrize(
    ("candidates", "expected"),
    [
        ({"last": (9, 11), "average": (5, 9), "best": (3, 2)}, "average"),
        ({"last": (9, 9.99), "average": (5, 9)}, "average"),  # Within chance of the limit.
        ({"last": (9, 9.99), "average": (10, 10.01)}, "last"),
        ({"last": (9, 30), "average": (1, 20), "best": (5, 25)}, "average"),
    ],
)
def test_limits_come_before_the_return(candidates, expected):
    assert chosen_among("limits.wear=10", **candidates)[0] == expected


def test_the_average_has_polynomial_weights_and_the_latest_integers():
    average = None
    for count, value in enumerate((1.0, 12.0, 23.0), 1):
        latest = Deployed({"w": np.float32([value]), "n": np.int32(count)}, {})
        average = choosing.averaged(average, latest, count)
    # 1 + 10/11 × 11 = 11, and then 11 + 10/12 × 12.
    assert (average.params["w"], average.params["n"]) == (pytest.approx(21), 3)


def test_the_result_is_what_eval_gives_for_the_chosen_and_the_last_model():
    result = train(f"{TINY} train.steps=800 eval.every=200 run_dir=run")
    assert result.eval_return == rlrun.evaluate("run").mean == result.eval_metrics["eval/return"]
    assert result.last_eval_return == rlrun.evaluate("run", checkpoint="last").mean
    source = {"average": ("last", "average"), "last": ("last", "actor"), "best": ("best", "actor")}
    which, prefix = source[result.chosen]
    for name, tensor in tensors("run", "chosen").items():
        np.testing.assert_array_equal(
            tensor, tensors("run", which)[name.replace("actor", prefix, 1)]
        )


@pytest.mark.slow
def test_a_run_that_ends_in_a_dip_hands_over_its_earlier_model():
    line = f"{TINY} {NOISE.replace('Noise', 'Offers')}"
    # The rate restarts at 0.3 times `lr`, which wrecks what the first steps have learnt.
    rates = "learner.lr=30 learner.lr_decay_steps=1 learner.lr_floor=3e-4 learner.gamma=0"
    line = f"{line} {rates} train.steps=2000 eval.every=500 learner.lr_restarts=[[1500,90000]]"
    results = [train(f"{line} seed={seed}") for seed in range(4)]
    assert all(result.eval_return >= result.last_eval_return for result in results)
    dipped = [result for result in results if result.last_eval_return < result.eval_return - 1]
    assert dipped and all(result.chosen != "last" for result in dipped)
    assert rlrun.load(dipped[0].run_dir).predict(np.float32([0.9, 0.5])) == 1


@pytest.mark.slow
def test_resuming_gives_the_same_average_and_choice_and_extending_drops_the_old_choice():
    line = f"{TINY} train.steps=1000 eval.every=200"
    whole, stopped = train(line), train_until(line, 600)
    assert not Path(stopped, "checkpoints/chosen.safetensors").exists()
    assert rlrun.evaluate(stopped).step == 600
    assert rlrun.resume(stopped).eval_return == whole.eval_return
    for which in ("last", "chosen"):
        assert_same_state(stopped, whole.run_dir, which)

    def fail(run):
        raise ValueError

    with pytest.raises(rlrun.RunError):
        rlrun.resume(stopped, "train.steps=2000", callbacks=[fail])
    assert rlrun.evaluate(stopped).step == 1200


def test_a_lost_chosen_model_does_not_pass_for_the_last():
    train(f"{TINY} run_dir=run")
    Path("run/checkpoints/chosen.safetensors").unlink()
    result = json.loads(Path("run/result.json").read_text())
    Path("run/result.json").write_text(json.dumps(result | {"chosen": "average"}))
    assert "no checkpoint" in cli("eval run").output


def test_without_a_choice_the_result_is_the_last_evaluation():
    result = train(f"{TINY} eval.choice_episodes=0 run_dir=run")
    assert result.chosen == "last" and not tensors("run", prefix="average")
    assert result.eval_return == metrics("run")[-1]["eval/return"] == rlrun.evaluate("run").mean


@pytest.mark.slow
def test_on_pure_noise_the_reported_return_is_unbiased_and_the_best_seen_is_not():
    line = (
        f"train -m {NOISE} algo=ppo model.hidden=[4] env.num_envs=4 train.rollout=50 "
        "learner.epochs=1 learner.minibatches=1 train.steps=2000 eval.every=200 eval.episodes=1 "
        "log.tensorboard=false log.every=0 seed='range(32)' hydra.launcher.workers=1 run_dir=sweep"
    )
    assert cli(line).exit_code == 0
    results = [json.loads(file.read_text()) for file in Path("sweep").glob("*/result.json")]
    assert len({result["chosen"] for result in results}) == 3
    # The standard error is 0.18, and the maximum of ten has a mean of 1.54.
    assert abs(np.mean([result["eval_return"] for result in results])) < 0.45
    assert np.mean([result["best_eval_return"] for result in results]) > 1.1
