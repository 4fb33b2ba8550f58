"""A team whose returns cancel out is judged by each side's return among random others."""

import numpy as np
import pytest

import rlrun
from rlrun.core.metrics import FAULTS
from rlrun.loops.evaluation import EpisodeStats
from rlrun.runs.checkpoint import Checkpoint
from rlrun.runs.evidence import Evidence
from rlrun.spaces.kinds import Choices
from rlrun.spaces.signature import Spaces
from rlrun.training import zero_sum
from support.helpers import approx, cli, metrics, result_of, train

pytestmark = pytest.mark.extras

QUICK = (
    "algo=ippo model.hidden=[16] train.rollout=16 learner.epochs=2 learner.minibatches=1 "
    "learner.lr=0.03 train.steps=2048 eval.every=1024 eval.episodes=50 log.tensorboard=false"
)
QUIZ = f"env=pettingzoo env.manager=base env.id=support.shift_envs:Quiz {QUICK}"
TWO = Spaces.of_team(dict.fromkeys("ab", Spaces(Choices.of(2), Choices.of(2))))


def stats_of(a, b):
    a, b = np.array(a, float), np.array(b, float)
    totals = {"info_sum/agent_reward/a": a, "info_sum/agent_reward/b": b}
    return EpisodeStats((a + b) / 2, None, None, dict.fromkeys(FAULTS, 0), totals, None, None)


@pytest.mark.slow
def test_two_sides_that_learn_alike_still_tie_and_get_no_warning():
    result = cli(f"train {QUIZ} run_dir=run")
    stored = result_of("run")
    assert (stored["eval_return"], stored["warnings"]) == (0, [])
    # A random opponent answers one question in four.
    for name in ("temp", "staff"):
        side = {"against_random": 0.75, "random_return": 0}
        assert stored["sides"][name] == approx(side, abs=0.2)
        assert f"  {name}: 0." in result.stdout
    assert metrics("run")[-1]["eval/against_random"] == approx(0.75, abs=0.15)


def test_sides_that_learn_nothing_get_a_warning():
    (warning,) = (w for w in train(f"{QUIZ} learner.lr=0").warnings if "random" in w["code"])
    assert warning["message"].startswith("No side has learnt")


@pytest.mark.slow
def test_a_comparison_of_self_play_is_refused():
    with pytest.raises(rlrun.UsageError, match="cancel out"):
        rlrun.evaluate(train(QUIZ).run_dir, against="random")


def test_the_best_model_is_the_best_among_random_others(monkeypatch):
    scores = iter([0.1, 0.9, 0.3, 0.2, 0])
    monkeypatch.setattr(zero_sum, "metrics", lambda _: {"eval/against_random": next(scores)})
    result = train(f"{QUIZ} eval.every=512")
    assert Checkpoint(result.run_dir / "checkpoints/best.safetensors").header.step == 1024


@pytest.mark.slow
def test_a_jax_game_is_judged_alike():
    result = train(f"env=gym env.manager=jax env._target_=support.shift_envs:JaxQuiz {QUICK}")
    assert (result.eval_return, result.warnings) == (0, [])
    assert [x["against_random"] for x in result.sides.values()] == approx([0.75] * 2, abs=0.2)


@pytest.mark.parametrize(
    ("a", "b", "is_game"),
    [
        ([1, -1], [-1, 1], True),
        ([1, 0], [0, 1], True),  # A constant sum.
        ([1, -1], [-1.1, 1], False),  # Too few episodes to tell.
        ([1, -1] * 5, [-1.1, 1] * 5, True),
        ([1, 0] * 5, [1, 0] * 5, False),
        ([1, 0, 1, 0] * 5, [1, 1, 0, 0] * 5, False),
        ([0] * 10, [0] * 10, False),
    ],
)
def test_which_returns_cancel_out(a, b, is_game):
    zero_sum.add_random_play(evidence := Evidence(), [stats_of(a, b)], TWO)
    assert evidence.is_game == is_game


def test_a_game_that_random_play_always_draws_shows_at_its_first_win():
    zero_sum.add_random_play(evidence := Evidence(), [stats_of([0], [0])], TWO)
    plays = {(False, True): stats_of([3], [-3]), (True, False): stats_of([-2], [2])}
    assert zero_sum.against_random(evidence, stats_of([0], [0]), TWO, plays.get) == {}
    found = zero_sum.against_random(evidence, stats_of([1], [-1]), TWO, plays.get)
    assert zero_sum.metrics(found) == {
        "eval/against_random": 2.5,
        "eval/against_random/a": 3,
        "eval/against_random/b": 2,
    }
