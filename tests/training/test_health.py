"""Each warning fires on a run that fails in its way, and on no other."""

import pytest

from rlrun.runs.evidence import Chosen, Evidence, Returns
from rlrun.training.health import Health
from support import units
from support.helpers import TINY, approx, cli, jax_env, result_of, setup_of, train

SHOP = "env=gym env.id=support.units:Shop"
HEALTHY = Evidence(
    random=Returns(20, 10, 100),
    evaluations=[Returns(480, 30, 10), Returns(500, 0, 10)],
    best=Returns(500, 0, 10),
    training=Returns(450, 0, 100),
    latest={"updates": 1000, "episodes": 300, "lr": 1e-4, "kl": 1e-9, "value": 99},
    has_seen_reward=True,
    has_truncated=True,
    longest=500,
    largest_reward=1,
    lr_sum=0.3,
    kl_sum=5,
)


def codes(result):
    return [warning["code"] for warning in result.warnings]


def judged(share=1.0, **changes):
    setup = setup_of("algo=onppo preset=none train.steps=102400")
    evidence = Evidence(**{name: getattr(HEALTHY, name) for name in HEALTHY.__struct_fields__})
    for name, value in changes.items():
        setattr(evidence, name, evidence.latest | value if name == "latest" else value)
    health = Health(setup.config, setup.agent, evidence, int(share * 102400), share == 1)
    return [warning["code"] for warning in health.warnings()]


def scores(*means, std=0):
    return [Returns(mean, std, 10) for mean in means]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, []),
        ({"latest": {"value": 149}}, []),
        ({"latest": {"value": -151}}, ["values_diverged"]),
        # Where every episode terminates within 5 steps, 99 is too much.
        ({"has_truncated": False, "longest": 5, "latest": {"episodes": 3e4}}, ["values_diverged"]),
        ({"kl_sum": 1e-4}, ["policy_not_moving"]),
        ({"evaluations": scores(500, 270)}, []),
        ({"evaluations": scores(500, 250)}, ["collapsed"]),
        ({"evaluations": scores(500, 250, std=400)}, []),
        ({"evaluations": scores(500, 250), "share": 0.7}, []),
        ({"evaluations": scores(250, 250), "share": 0.7}, ["collapsed"]),
        ({"evaluations": scores(250, 250), "share": 0.3}, []),
        ({"evaluations": scores(500, 21)}, ["collapsed", "no_better_than_random"]),
        ({"evaluations": scores(9), "best": scores(9)[0], "share": 0.4}, []),
        ({"evaluations": scores(9), "best": scores(9)[0], "share": 0.5}, ["no_better_than_random"]),
        # A noisy evaluation, which many training episodes bear out or do not.
        *(
            ({"evaluations": [noisy], "best": noisy, "training": Returns(mean, 0, 100)}, expected)
            for noisy in scores(30, std=20)
            for mean, expected in ((32, []), (21, ["no_better_than_random"]))
        ),
    ],
)
def test_what_the_evidence_shows(changes, expected):
    assert judged(**changes) == expected


@pytest.mark.slow
def test_a_run_that_is_never_paid_says_so_while_it_runs_and_at_its_end():
    result = cli(f"train {TINY} {jax_env('Unpaid')} eval.every=100 run_dir=run")
    assert "Warning at step 300: The agent does no better" in result.stderr
    assert result.stderr.count("Every reward") == result.stdout.count("Every reward") == 1
    assert "against 0 for random play" in result.stdout and "seed=1,2" not in result.stdout
    stored = result_of("run")
    assert [each["code"] for each in stored["warnings"]] == [
        "no_reward_seen",
        "no_better_than_random",
    ]
    assert stored["random_return"] == 0 and "addon=icm" in stored["warnings"][0]["message"]


def test_a_frozen_learner_is_named(caplog):
    assert "policy_not_moving" in codes(train(f"{TINY} learner.lr=0"))
    assert "The policy is not moving" in caplog.text
    assert "policy_not_moving" not in codes(train(TINY))


@pytest.mark.slow
def test_values_that_run_away_are_named():
    # With γ = 1 and a time limit, each target adds a reward for ever.
    line = f"{TINY} {jax_env('Constant')} learner.target_every=1 learner.lr=0.05 train.steps=2000"
    assert "values_diverged" in codes(train(f"{line} learner.gamma=1"))
    assert "values_diverged" not in codes(train(f"{line} learner.gamma=0.5"))


@pytest.mark.slow
def test_a_support_that_cannot_hold_the_returns_is_named():
    line = f"{TINY} {SHOP} algo=c51 learner.atoms=5 learner.v_max=10"
    assert "support_too_narrow" in codes(train(line))
    assert "support_too_narrow" not in codes(train(f"{line} learner.v_max=1000"))


@pytest.mark.slow
def test_random_play_is_legal_and_the_same_for_any_number_of_envs():
    found = [train(f"{TINY} {SHOP} eval.episodes=50 eval.num_envs={n}") for n in (3, 16)]
    assert found[0].random_return == found[1].random_return == approx(333, abs=100)
    assert train(f"{TINY} {SHOP} eval.random_play=false").random_return is None


def test_an_env_that_breaks_under_random_play_does_not_fail_its_run(monkeypatch, caplog):
    from rlrun.loops import evaluators

    def armed(*arguments, real=evaluators.random_policy):
        monkeypatch.setattr(units.Fragile, "is_armed", True)
        return real(*arguments)

    monkeypatch.setattr(evaluators, "random_policy", armed)
    result = train(f"{TINY} env=gym env.id=support.units:Fragile eval.every=0")
    assert (result.status, result.random_return) == ("finished", None)
    assert "too rough" in caplog.text


@pytest.mark.slow
def test_a_sweep_sums_up_its_warnings():
    result = cli(f"train -m {TINY} {jax_env('Unpaid')} seed=0,1")
    assert "Warning for 0_seed=0 and 1 more: Every reward" in result.stdout


def test_check_reports_the_scales():
    found = cli(f"check {SHOP}").stdout
    assert "obs scale     from 0 to 200" in found and "reward scale  from 0 to 1,000" in found
    assert "1 steps an episode" in found and "not normalised" not in found
    assert cli(f"check {SHOP} algo=sqil expert.policy=random").stdout.count("not normalised") == 2


def chosen(mean, constant=None):
    return Chosen("best", Returns(mean, 0, 10), 0, {}, {}, constant)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"evaluations": scores(500, 21), "chosen": chosen(490)}, []),
        ({"chosen": chosen(21)}, ["collapsed", "no_better_than_random"]),
        ({"chosen": chosen(500, constant="0")}, ["constant_action"]),
        ({"records": [(7e4, *scores(400)), (102400, *scores(500))]}, ["still_improving"]),
        ({"records": [(7e4, *scores(450)), (102400, *scores(500))]}, []),
        ({"records": [(7e4, *scores(400)), (9e4, *scores(500))]}, []),
    ],
)
def test_the_end_is_judged_by_the_chosen_model_and_the_last_gains(changes, expected):
    assert judged(**changes) == expected


def test_a_run_with_a_long_horizon_is_not_told_to_shorten_it():
    setup = setup_of("env=pendulum algo=onppo learner.gamma=0.9995 train.hold_noise=128")
    evidence = Evidence(Returns(20, 10, 100), scores(9), scores(9)[0], latest={"length": 365})
    advice = Health(setup.config, setup.agent, evidence, 1, True).no_better_than_random()
    assert advice.endswith(", or algo=dqn env.action_bins=3.")


@pytest.mark.parametrize(("length", "advice"), [(50, "gamma=0.9."), (1000, "hold_noise=64 if")])
def test_the_advice_on_the_discount_follows_the_length_of_episodes(length, advice):
    setup, poor = setup_of("algo=onppo preset=none"), scores(9)
    evidence = Evidence(Returns(20, 10, 100), poor, poor[0], latest={"length": length})
    assert advice in Health(setup.config, setup.agent, evidence, 1, True).no_better_than_random()


@pytest.mark.slow
def test_an_agent_that_always_does_the_same_is_named():
    line = f"{TINY} env=gym env.manager=jax env._target_=support.budget_envs:Offers learner.gamma=0"
    line += " eval.episodes=6 train.steps=4000 learner.lr=1e-2 eval.limit_episodes=20"
    assert "the same action (0)" in str(train(f"{line} limits.hours=0").warnings)
    assert "constant_action" not in codes(train(f"{line} limits.hours=5"))
