"""A seed fixes an evaluation's episodes, and no recording has them."""

import json
from pathlib import Path

import numpy as np
import pytest

import rlrun
from rlrun.training import expert
from support.helpers import TINY, cli, setup_of, train

LOTTERY = """
import jax
import rlrun

@rlrun.component
class Lottery:
    spaces = rlrun.Spaces(rlrun.Box((1,)), rlrun.Choices.of(2))
    max_episode_steps: int = 2

    def reset(self, key):
        return (jax.random.uniform(key, (1,)),) * 2

    def step(self, start, action, key):
        return start, rlrun.Outcome(start, start[0] + jax.random.uniform(key), False, False)

def rule(obs):
    return 0
"""


@pytest.fixture(params=["jax", "base"])
def lottery(request):
    """Its return is pure chance."""
    Path("lottery.py").write_text(LOTTERY)
    return f"env=gym env._target_=lottery:Lottery env.manager={request.param}"


def returns(arguments):
    return json.loads(cli(f"eval {arguments} --json").stdout)["returns"]


@pytest.mark.slow
def test_every_policy_plays_the_same_episodes(lottery):
    first = train(f"{lottery} {TINY}").run_dir
    second = train(f"{lottery} {TINY} seed=1 train.steps=200").run_dir
    expected = returns(f"{first} seed=7")
    assert len(set(expected)) == 3 and not set(expected) & set(returns(f"{first} seed=8"))
    for arguments in (
        second,
        f"{second} --checkpoint best --episodes 5",
        f"{second} --policy lottery:rule",
        f"--policy random {lottery}",
    ):
        assert returns(f"{arguments} seed=7")[:3] == pytest.approx(expected, rel=1e-6)


def test_an_imitator_is_not_evaluated_on_its_demonstrations(lottery):
    teacher = train(f"{lottery} {TINY}").run_dir
    evaluated = rlrun.evaluate(teacher, episodes=20).returns
    for source in (f"model_path={teacher}", "policy=lottery:rule"):
        steps = expert.gather(setup_of(f"{lottery} algo=bc expert.{source}")).steps()
        shown = steps.reward.reshape(20, 2).sum(axis=1)
        assert np.abs(shown[:, None] - evaluated).min() > 1e-6
