import json

import matplotlib.image
import numpy as np
import pytest
from scipy import stats

from rlrun.analysis import statistics
from support.fake_runs import compare, fake_runs
from support.helpers import cli


def two_algorithms():
    fake_runs("env=cartpole algo=dqn", [300, 400, 500, 500], random=100)
    fake_runs("env=cartpole algo=ppo", [200, 200, 300, 100], random=100)
    fake_runs("env=acrobot algo=dqn", [-100, -200, -100, -200], random=-500)
    fake_runs("env=acrobot algo=ppo", [-400, -500, -300, -400], random=-500)


def test_an_algorithm_is_one_row_on_scores_between_random_play_and_the_best_run():
    two_algorithms()
    result = compare("runs --across-envs --json --plot all.png")
    dqn, ppo = json.loads(result.stdout)
    assert (dqn["overrides"], ppo["overrides"], dqn["runs"]) == (["algo=dqn"], ["algo=onppo"], 8)
    assert sorted(dqn["returns"]) == [0.5, 0.75, 0.75, 0.75, 1, 1, 1, 1]
    assert (dqn["iqm"], ppo["iqm"], ppo["p_best_better"]) == (0.875, 0.25, (31 / 32 + 1) / 2)
    assert dqn["ci_low"] < 0.875 < dqn["ci_high"] and "algo=dqn is better" in result.stderr
    assert dqn.keys() == json.loads(compare("runs --json").stdout)[0].keys()
    assert matplotlib.image.imread("all.png").std() > 0.05


def test_bounds_can_be_given_and_less_can_be_better():
    two_algorithms()
    bounds = "--bounds CartPole-v1=0,1000 --bounds Acrobot-v1=-1000,0"
    dqn, _ = json.loads(compare(f"runs --across-envs --json {bounds}").stdout)
    assert sorted(dqn["returns"]) == [0.3, 0.4, 0.5, 0.5, 0.8, 0.8, 0.9, 0.9]
    best, _ = json.loads(compare("runs --across-envs --json --minimize").stdout)
    assert (best["overrides"], best["iqm"]) == (["algo=onppo"], 0.75)
    assert "Did you mean" in cli("compare runs --across-envs --bounds CartPole=0,1").stderr


def test_an_env_that_one_algorithm_lacks_is_left_out_and_a_variant_has_its_own_row():
    two_algorithms()
    fake_runs("env=maze algo=dqn", [1])
    for env in ("cartpole", "acrobot"):
        fake_runs(f"env={env} algo=dqn learner.n_step=7", [0])
    result = compare("runs --across-envs --json")
    assert "maze has no finished run of" in result.stderr
    assert len(json.loads(result.stdout)) == 3


def test_each_env_weighs_the_same_however_many_seeds_it_has():
    scores = np.random.default_rng(0).random((3, 7))
    assert statistics.stratified_iqm(scores) == pytest.approx(stats.trim_mean(scores.ravel(), 0.25))
    assert statistics.stratified_iqm([[0, 0], [1] * 10]) == pytest.approx(0.5)
    profile = statistics.performance_profile([[0, 2], [1] * 10], np.array([-1, 0, 1, 2]))
    assert profile == pytest.approx([1, 0.75, 0.25, 0])


def test_the_bootstrap_resamples_within_each_env_and_never_across_them():
    interval = statistics.stratified_interval(statistics.stratified_iqm, [[0] * 4, [1] * 4])
    assert interval.tolist() == [0.5, 0.5]
    # The mean of two fair coins and a constant 0 is 0, 1/4 or 1/2, each far more often than 2.5%.
    ends = statistics.stratified_interval(lambda s: np.hstack(s).mean(axis=1), [[0, 1], [0, 0]])
    assert ends.tolist() == [0, 0.5]
