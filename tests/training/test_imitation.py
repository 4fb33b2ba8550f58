import shlex
import shutil
from pathlib import Path

import gymnasium as gym
import jax
import numpy as np
import pytest

import rlrun
from rlrun.conformance.fixture import Fixture, Subject
from rlrun.core.clock import Step
from rlrun.training.preflight import Preflight
from support import gym_envs
from support.helpers import TINY, cli, config_of, gym_env, history, tensors, train, train_until

pytestmark = pytest.mark.extras


def agent_of(line):
    return jax.device_put(Preflight()(config_of(line)).setup.agent)


def test_a_collected_dataset_opens_in_minari_and_equals_what_the_model_gives(monkeypatch):
    import minari

    run = train(f"{TINY} eval.max_steps=9").run_dir
    assert "Wrote 4 episodes" in cli(f"collect {run} --episodes 4 --out data/pole-v0").stdout
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path("data").resolve()))
    dataset, agent = minari.load_dataset("pole-v0"), rlrun.load(run)
    env = dataset.recover_environment()
    for episode, metadata in zip(
        dataset, dataset.storage.get_episode_metadata(range(4)), strict=True
    ):
        np.testing.assert_array_equal(agent.predict(episode.observations[:-1]), episode.actions)
        replayed = [
            env.reset(seed=int(metadata["seed"]))[0],
            *(env.step(action)[0] for action in episode.actions),
        ]
        np.testing.assert_array_equal(replayed, episode.observations)
        assert (episode.terminations | episode.truncations).tolist() == [False] * (
            len(episode) - 1
        ) + [True]

    sources = [
        "expert.data_path=data/pole-v0",
        "expert.data_path=pole-v0",
        f"expert.model_path={run}",
    ]
    rows = [
        agent_of(f"algo=bc {source} expert.episodes=4 eval.max_steps=9").buffer.expert.rows
        for source in sources
    ]
    np.testing.assert_equal(jax.device_get(rows[:2]), jax.device_get(rows[1:]))

    assert "never overwritten" in cli(f"collect {run} --out data/pole-v0").stderr
    for source in sources[::2]:
        misfit = cli(f"train env=acrobot algo=sqil {source}")
        assert misfit.exit_code == 2
        assert all(
            space in misfit.stderr for space in ("Box([4]", "Discrete(2)", "Box([6]", "Discrete(3)")
        )


@pytest.mark.slow
@pytest.mark.parametrize(
    "env",
    [
        gym_env("nested"),
        f"{gym_env('Masked')} +env.kwargs.way=method",
        f"{gym_env('images')} +env.kwargs={{shape:[40,40,3],dtype:uint8}} buffer.batch_size=2",
        "env=pendulum env.action_bins=5",
    ],
    ids=["nested", "masks", "images", "bins"],
)
def test_a_dataset_keeps_every_kind_of_space_without_loss(env):
    run = train(f"{TINY} {env} train.steps=4").run_dir
    assert cli(f"collect {run} --episodes 2 --out data").exit_code == 0
    line = f"{env} algo=bc expert.episodes=2 eval.max_steps=30"
    read, played = (
        history(agent_of(f"{line} {s}").buffer.expert)
        for s in ("expert.data_path=data", f"expert.model_path={run}")
    )
    jax.tree.map(np.testing.assert_array_equal, read, played)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_dataset_from_minaris_own_collector_fills_half_of_each_sqil_batch(monkeypatch):
    import minari

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path("data").resolve()))
    env = minari.DataCollector(
        gym.make(gym.envs.registration.EnvSpec("Count3-v0", "support.gym_envs:Count3"))
    )
    for steps in (3, 2):  # The second episode is left unfinished.
        env.reset(seed=0)
        for _ in range(steps):
            env.step(1)
    env.create_dataset("count/ones-v0")
    assert isinstance(env.unwrapped, gym_envs.Count3)

    agent = agent_of(
        f"{gym_env('Count3')} algo=sqil expert.data_path=data/count/ones-v0 buffer.batch_size=8"
    )
    shown = history(agent.buffer.expert)
    assert shown.truncated.tolist() == [False, False, True, False, True]
    own = agent.blank_transitions()._replace(reward=np.full(4, 7.0, np.float32))
    state = agent.buffer.add(agent.buffer.init(own), own)
    batch = agent.buffer.sample(state, 1, jax.random.key(0), Step.at(0)).window
    assert batch.reward.ravel().tolist() == batch.action.ravel().tolist() == [1] * 4 + [0] * 4


@pytest.mark.slow
def test_sqil_learns_the_same_without_the_envs_reward_and_resumes_without_its_expert(tmp_path):
    fixture = Fixture(Subject(["algo=sqil"]), tmp_path, "discrete", "JAX")
    line = shlex.join(fixture.request().texts)
    paid = train(line)
    unpaid = train_until(f"{line} env._target_=support.jax_envs:Unpaid", 800)
    shutil.rmtree(config_of(line).expert.model_path)
    assert rlrun.resume(unpaid).eval_return == 0 < paid.eval_return
    np.testing.assert_equal(tensors(unpaid, prefix="actor"), tensors(paid.run_dir, prefix="actor"))


def test_a_damaged_dataset_is_refused():
    cli(f"collect {train(TINY).run_dir} --out data")
    Path("data/data/main_data.hdf5").write_bytes(b"no")
    result = cli("train algo=bc expert.data_path=data")
    assert result.exit_code == 2
    assert "Cannot read the dataset data" in result.stderr
