"""What a PettingZoo env shows only as it is played: masks, and the form of its global state."""

import pytest

import rlrun
from rlrun.envs.python.pettingzoo import ParallelAsGymnasium
from support.helpers import TINY, cli, train
from support.shift_envs import Latecomer

pytestmark = pytest.mark.extras

LATE = f"env=pettingzoo env.manager=base env.id=support.shift_envs:Latecomer {TINY} train.steps=80"


@pytest.mark.slow
@pytest.mark.parametrize("masks", ["info", "undeclared", "declared"])
def test_only_an_agent_that_joins_late_has_a_mask(masks):
    run = train(f"{LATE} algo=vdn +env.kwargs.masks={masks}")  # An illegal action raises.
    assert run.eval_return == (9 + 2) / 2


@pytest.mark.slow
def test_a_state_that_is_a_dict_needs_no_state_space():
    run = train(f"{LATE} algo=qmix +env.kwargs.state=dict")
    team, state = rlrun.load(run.run_dir), {"at": {"temp": [1, 2], "staff": [1, 2]}}
    early, late = (team.team_value({"staff": 1}, {"staff": 0}, state | {"time": t}) for t in (0, 8))
    assert early != late


def test_a_state_has_zeros_for_an_agent_that_has_yet_to_join():
    state = ParallelAsGymnasium(Latecomer(state="dict")).reset()[0]["state"]
    assert {name: x.tolist() for name, x in state["at"].items()} == {
        "staff": [1, 2],
        "temp": [0, 0],
    }


def test_a_state_may_be_a_tuple_of_unlike_parts():
    space = ParallelAsGymnasium(Latecomer(state="tuple")).observation_space["state"]
    assert [part.shape for part in space] == [(2, 2), (), (1,)]


@pytest.mark.parametrize("state", ["text", "growing"])
def test_a_state_that_fits_no_space_names_state_space(state):
    result = cli(f"train {LATE} algo=qmix +env.kwargs.state={state} +env.kwargs.joins=2")
    assert result.exit_code == 2 and "state_space" in result.stderr
    assert "Traceback" not in result.stderr
