import jax
import numpy as np
import pytest

import rlrun
from rlrun.addons.normalizer import Normalizer
from rlrun.core.types import AgentOutcomes, Batch, Obs, Transition
from support.batches import batch_of
from support.helpers import (
    TINY,
    agent_and_state,
    cli,
    history,
    jax_env,
    metrics,
    setup_of,
    tensors,
    train,
)


@pytest.mark.slow
def test_statistics_are_saved_with_the_agent_and_frozen_after_training():
    line = (
        f"{jax_env('Count3')} {TINY} train.steps=360 env.normalize_obs=true "
        "env.normalize_reward=true"
    )
    run = train(f"{line} learner.gamma=0.5 eval.every=100")
    agent, state = agent_and_state(run.run_dir)
    (moments,) = state.deployed.obs_moments.values()
    assert (moments.mean.item(), moments.variance.item(), moments.samples) == pytest.approx(
        (11, 2 / 3, 360), rel=1e-4
    )
    assert state.normalizer.returns.variance == pytest.approx(np.var([1, 1.5, 1.75]), rel=1e-4)

    # The buffer and the reports keep the env's own numbers.
    assert set(history(state.buffer).reward) == {1}
    assert run.eval_return == metrics(run.run_dir)[-2]["train/return"] == 3

    expected = agent.learner.forward(state.learner.params, Obs(np.float32([[1 / (2 / 3) ** 0.5]])))[
        0, 0
    ]
    before = tensors(run.run_dir)
    assert cli(f"eval {run.run_dir}").exit_code == 0
    np.testing.assert_equal(tensors(run.run_dir), before)
    for which in ("last", "best"):
        loaded = rlrun.load(run.run_dir, which)
        loaded.predict(np.full((100, 1), 1e6))
        np.testing.assert_allclose(loaded.q_values([12]), expected, rtol=1e-3)


def test_the_learner_sees_scaled_and_clipped_rewards():
    normalizer = setup_of(
        f"{jax_env('Cue')} env.normalize_reward=true env.clip_reward=1.5"
    ).agent.normalizer
    state = normalizer.init(1)
    state = state._replace(returns=state.returns._replace(variance=jax.numpy.float32(16)))
    batch = normalizer.batch(state, batch_of([0] * 3, [0] * 3, [0] * 3, [2, -100, 0]))
    assert batch.window.reward[:, 0].tolist() == [0.5, -1.5, 0]


def normalized(seen, asked, mode="auto", envs=3, **options):
    """What a network reads of `asked`, once the normaliser has `seen` these, `envs` at a time."""
    spaces = rlrun.Spaces(rlrun.Box((1,)), rlrun.Choices.of(2))
    normalizer = Normalizer(spaces, mode, False, None, 0.99, **options)

    def observe(state, values):
        return normalizer.observe(state, Transition(Obs(values), *[None] * 6)), None

    state = jax.lax.scan(observe, normalizer.init(envs), np.float32(seen).reshape(-1, envs, 1))[0]
    return normalizer.obs(state.running, Obs(np.float32(asked)[:, None])).value[:, 0]


@pytest.mark.parametrize("mode", ["auto", True])
def test_rare_values_stay_apart(mode):
    seen = np.zeros(6000)
    seen[[10, 2000, 4000]] = 1, 2, 3
    sigmas = (np.array([1, 2, 3, -1e30]) - seen.mean()) / seen.std()
    expected = np.sign(sigmas) * 5 * (1 + np.log(np.abs(sigmas) / 5))
    np.testing.assert_allclose(normalized(seen, [1, 2, 3, -1e30], mode), expected, rtol=1e-3)
    assert normalized(seen, [1, 2, 3], mode, clip_obs=10.0).tolist() == [10] * 3


@pytest.mark.parametrize("envs", [1, 3, 7])
@pytest.mark.parametrize("constant", [0, 0.1, -7.3e5])
def test_an_entry_that_never_varied_is_ignored(constant, envs):
    asked = [constant, constant + 1e-9, constant * 1.001, 50]
    assert normalized([constant] * 21, asked, envs=envs).tolist() == [0] * 4


def test_each_agent_of_a_team_has_its_own_scale_of_rewards():
    one = rlrun.Spaces(rlrun.Box((1,)), rlrun.Choices.of(2))
    spaces = rlrun.Spaces.of_team({"a": one, "b": one, "c": one})
    normalizer = Normalizer(spaces, False, True, None, 0.0)
    # They sum to 0.
    rewards, no = np.float32([[1000, 1, -1001], [-1000, -1, 1001]]), np.zeros(2, bool)
    obs = jax.tree.map(lambda leaf: np.stack([leaf] * 2), spaces.blank_obs())
    agents = AgentOutcomes(rewards, None, None)
    steps = Transition(obs, None, None, obs, rewards.mean(axis=1), no, no, agents=agents)
    window = normalizer.batch(
        normalizer.observe(normalizer.init(2), steps), Batch(steps, no)
    ).window
    np.testing.assert_allclose(window.agents.reward, [[1, 1, -1], [-1, -1, 1]], rtol=1e-5)
    assert window.reward.tolist() == [0, 0]


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_log_obs_spaces_a_heavy_tailed_entry_by_its_ratios_in_any_unit(unit):
    seen = unit * np.random.default_rng(0).lognormal(0, 2.5, 6000)
    asked = unit * np.array([0.1, 1, 10, 100, 1000])
    logs, wanted = (np.log1p(x / np.exp(np.log(seen).mean()) * 4) for x in (seen, asked))
    found = normalized(seen, asked, envs=30, log_obs=True)
    np.testing.assert_allclose(found, (wanted - logs.mean()) / logs.std(), atol=0.05)


def test_log_obs_leaves_other_entries_as_they_are():
    random = np.random.default_rng(0)
    for seen in (random.normal(size=600), random.random(600) < 0.02, np.zeros(600)):
        plain, logged = (normalized(seen, [-1, 0, 2], log_obs=x) for x in (False, True))
        np.testing.assert_allclose(logged, plain, rtol=1e-5)
