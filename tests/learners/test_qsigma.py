import jax
import numpy as np
import pytest

import rlrun
from support.batches import learner_of, trajectory, with_table
from support.helpers import approx, cli, setup_of, train

VALUES = np.random.default_rng(0).normal(size=(4, 3)).astype(np.float32)
TARGET = 0.3 / 3 + 0.7 * np.eye(3)[VALUES.argmax(axis=1)]
ACTIONS, REWARDS, BEHAVIOUR = (
    [2, int(VALUES[1].argmax()), int(VALUES[2].argmin())],
    [1.0, -2, 3],
    [0.5, 0.25, 0.4],
)


def target(sigma, key=0, **ends):
    learner = with_table(
        learner_of(f"algo=qsigma learner.sigma={sigma} learner.gamma=0.9 learner.target_eps=0.3")
    )
    batch = trajectory([0, 1, 2], ACTIONS, [1, 2, 3], REWARDS, log_prob=np.log(BEHAVIOUR), **ends)
    return learner.td_target(VALUES[:, None], batch, jax.random.key(key)).item()


def expected_value(state):
    return TARGET[state] @ VALUES[state]


def test_sigma_0_is_tree_backup():
    later = REWARDS[2] + 0.9 * expected_value(3)
    for time in (1, 0):
        leaves = VALUES[time + 1].copy()
        leaves[ACTIONS[time + 1]] = later
        later = REWARDS[time] + 0.9 * TARGET[time + 1] @ leaves
    assert target(0) == approx(later, rel=1e-5)


def test_sigma_1_is_sarsa_with_per_decision_ratios():
    """As the sum of its expected TD errors, each weighted by the ratios up to it."""
    total, weight = VALUES[0, ACTIONS[0]], 1
    for time, action in enumerate(ACTIONS):
        weight *= 0.9 * TARGET[time, action] / BEHAVIOUR[time] if time else 1
        total += weight * (REWARDS[time] + 0.9 * expected_value(time + 1) - VALUES[time, action])
    assert target(1) == approx(total, rel=1e-5)


def test_a_random_sigma_is_drawn_for_each_step():
    targets = {round(target("random", key), 4) for key in range(25)}
    assert len(targets) == 4 and {round(target(0), 4), round(target(1), 4)} < targets


def test_the_return_stops_where_the_episode_does():
    assert target(0.5, terminated=[1, 0, 0]) == REWARDS[0]
    assert target(0.5, truncated=[1, 0, 0]) == approx(REWARDS[0] + 0.9 * expected_value(1))


def eps_greedy_value(values):
    return 0.9 * values.max(axis=-1) + 0.1 * values.mean(axis=-1)


@pytest.mark.slow
@pytest.mark.parametrize("sigma", [0, 0.5, 1, "random"])
def test_the_maze_gets_the_values_of_dynamic_programming(sigma):
    after = setup_of("env=maze").env.env.successors()
    reward, exact = (after == 10) - 1.0 * np.isin(after, (6, 9)), np.zeros((16, 4))
    for _ in range(200):
        exact = reward + 0.9 * (reward == 0) * eps_greedy_value(exact)[after]
    assert exact[0].max() == approx(0.491, abs=5e-4)

    run = train(f"env=maze algo=qsigma learner.sigma={sigma} log.tensorboard=false")
    assert rlrun.load(run.run_dir).q_values(0).max() == approx(0.491, abs=0.04)
    assert run.eval_return == 1
    rows = cli(f"eval {run.run_dir}").stdout.split("Greedy policy:\n")[1].splitlines()
    assert rows[0][0] in "→↓" and (rows[1][4], rows[2][2:5]) == ("P", "P G")
