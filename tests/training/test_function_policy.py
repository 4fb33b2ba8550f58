"""A function, scored, recorded and imitated."""

import json

import pytest

import rlrun
from support.helpers import TINY, approx, cli, train

SHOP = "env=gym env.id=support.units:Shop"


def scored(policy, line=SHOP):
    result = cli(f"eval --json --policy {policy} {line}")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_a_function_gets_the_envs_own_observation_and_mask():
    assert scored("support.units:meet_demand")["returns"] == [1000] * 10
    last, second = (
        scored(f"support.units:{name}", f"{SHOP} --episodes 60")["returns"]
        for name in ("last_legal", "with_a_setting")
    )
    assert set(last) == set(second) == {0, 1000}
    assert all(a + b <= 1000 for a, b in zip(last, second, strict=True))  # The same episodes.


@pytest.mark.slow
def test_random_play_is_uniform_over_the_legal_actions():
    assert scored("random", f"{SHOP} --episodes 900")["mean"] == approx(333, abs=50)
    assert scored("random", "env=multimatch +env.kwargs.sizes=[2,4] --episodes 100")[
        "mean"
    ] == approx(3.75, abs=0.3)
    assert scored("random", "env=pendulum") != scored("random", "env=pendulum seed=1")


@pytest.mark.slow
def test_after_a_run_it_plays_that_runs_env():
    run = train(f"{TINY} {SHOP} run_dir=a=b").run_dir
    assert scored("support.units:meet_demand", str(run))["returns"] == [1000] * 3


@pytest.mark.parametrize(
    ("policy", "status", "message"),
    [
        ("support.units:outside", 2, "returned 0, which is no action of Discrete(4, start=1)"),
        ("support.units:between", 2, "returned 1.5"),
        ("support.units:broken", 1, "raised KeyError: 'stock'"),
        ("support.units:needs_three", 2, "must take (obs) or (obs, mask)"),
        ("support.units:Shop", 2, "must be a function"),
        ("support.units:meet_demands", 2, "Did you mean 'meet_demand'"),
        ("rule", 2, "random or module:function"),
    ],
)
def test_a_bad_policy_is_named(policy, status, message):
    result = cli(f"eval --policy {policy} {SHOP}")
    assert result.exit_code == status and message in result.stderr


def test_eval_needs_a_run_or_a_policy():
    result = cli("eval")
    assert result.exit_code == 2 and "--policy" in result.stderr


@pytest.mark.slow
@pytest.mark.extras
@pytest.mark.parametrize("source", ["policy=support.units:meet_demand", "data_path=shop-v0"])
def test_a_function_is_recorded_and_imitated(source):
    recorded = cli(f"collect --policy support.units:meet_demand {SHOP} --episodes 20 --out shop-v0")
    assert "20 episodes (20 steps, mean return 1,000)" in recorded.stdout
    result = train(
        f"{SHOP} algo=bc model.hidden=[16] train.steps=1500 learner.lr=0.01 expert.{source}"
    )
    actions = rlrun.load(result.run_dir).predict([[0], [100], [200]], mask=[1, 1, 1, 0])
    assert actions.tolist() == [1, 2, 3] and result.warnings == []
