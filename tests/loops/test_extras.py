"""What a policy stores with a transition, and what a JAX env tells Gymnasium's wrappers."""

import pytest

import rlrun
from rlrun.envs.jax.as_gymnasium import AsGymnasium
from support.helpers import TINY, metrics, train
from support.jax_envs import Count3


@pytest.mark.slow
@pytest.mark.parametrize("manager", ["jax", "base"])
def test_a_policys_extras_reach_the_learner_with_their_own_step(manager):
    run = train(
        f"{TINY} env.manager={manager} log.every=44 buffer.capacity=40 "
        "policy._target_=support.parts:WithExtras learner._target_=support.parts:Reporter"
    )
    rows = [row for row in metrics(run.run_dir) if "train/explored" in row]
    assert {row["train/mismatch"] for row in rows} == {0}
    # The warm-up's blank extras fill the buffer at first, and have left it in the end.
    assert rows[0]["train/explored"] < 0.5 < rows[-1]["train/explored"] == 1


@rlrun.component
class Informative(Count3):
    def step(self, state, action, key):
        state, outcome = super().step(state, action, key)
        return state, outcome._replace(info={"shown": state[0]})


def test_an_outcomes_info_is_gymnasiums():
    env = AsGymnasium(Informative())
    env.reset(seed=0)
    assert env.step(0)[4] == {"shown": 11}
