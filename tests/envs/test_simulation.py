import runpy

import numpy as np
import pytest

import rlrun
from rlrun.envs.python.simulation import SimulationEnv
from rlrun.training.horizon import per_unit_of_time
from support.helpers import REPO, TINY, cli, config_of, env_processes, result_of, train
from support.simulators import Stages

STAGES = "env=simulation env.id=support.simulators:Stages env.manager=base"


def steps_of(env):
    env.reset(seed=0)
    while True:
        obs, reward, terminated, truncated, info = env.step(0)
        yield obs, reward, terminated, truncated, info.get("duration"), info.get("scrap")
        if terminated or truncated:
            return


@pytest.mark.parametrize("fault", [None, "some empty"])
def test_each_reward_goes_to_the_action_before_it(fault):
    assert list(steps_of(SimulationEnv(Stages(fault)))) == [
        (1, 1, False, False, 2, None),
        (2, 4, False, False, 1, 1),
        (2, 8, True, False, None, None),
    ]


def test_a_simulation_can_end_as_at_a_time_limit():
    assert list(steps_of(SimulationEnv(Stages("cut"))))[-1] == (2, 4, False, True, 1, 1)


def test_an_episode_that_is_left_is_unwound():
    env = SimulationEnv(simulation := Stages())
    for episode in range(3):
        env.reset()
        assert len(simulation.log) == episode
    env.close()
    assert len(simulation.log) == 3


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("no decision", "1000 times in a row without calling agent.act"),
        ("backwards", "time went from 2 to 1"),
        ("no time", "a time at every call, or at none"),
    ],
)
def test_a_mistake_is_named(fault, message):
    result = cli(f"check {STAGES} '+env.kwargs.fault={fault}'")
    assert result.exit_code == 2
    assert message in " ".join(result.output.split())


def test_an_exception_ends_the_run_saved_with_the_simulations_own_error():
    with pytest.raises(rlrun.RunError, match="the crane fell") as caught:
        train(f"{STAGES} algo=dqn {TINY} learner.gamma=0.5 +env.kwargs.fault=raise run_dir=run")
    assert "simulators.py" in caught.value.trace
    assert (result_of("run")["status"], result_of("run")["steps"]) == ("failed", 4 * 91)
    assert not env_processes()


@pytest.mark.parametrize("duration", [1e-3, 0.3, 1, 45, 3600])
def test_a_step_of_any_length_gets_about_the_usual_discount(duration):
    assert np.float32(per_unit_of_time(0.99, duration)) ** duration == pytest.approx(0.99, abs=5e-4)


def test_the_default_discount_follows_the_unit_of_time():
    run = train(f"{STAGES} algo=dqn {TINY} +env.kwargs.unit=60").run_dir
    gamma = config_of("", config_file=run / "config.yaml").learner["gamma"]
    assert gamma**90 == pytest.approx(0.99, abs=5e-4)


def test_the_job_shop_charges_each_minute_of_each_job():
    example = runpy.run_path(str(REPO / "examples/job_shop.py"))

    class Rule:
        paid = 0

        def act(self, obs, mask, time):
            kind = example["first_come_first_served"](obs)
            assert mask[kind]
            return kind

        def reward(self, amount):
            self.paid += amount

    class Fixed:
        """Jobs of the kinds 0, 3 and 0, which come at once and take their usual times."""

        def integers(self, kinds, size):
            return [0, 3, 0][:size]

        def exponential(self, mean):
            return 0.001

        def uniform(self, low, high):
            return 1

    example["JobShop"](jobs=3).run(rule := Rule(), Fixed())
    # They leave after 16, 28 and 24 minutes.
    assert rule.paid == pytest.approx(-(3 * 16 + 1 * 28 + 3 * 24), abs=0.1)
