"""What `rlrun collect` writes is read back as it was, or is refused if it has been damaged."""

import json
from pathlib import Path

import jax
import numpy as np
import pytest

from rlrun import UsageError
from rlrun.data import sources
from support.helpers import cli, setup_of, train

pytestmark = pytest.mark.extras


def env_of(name):
    return f"env=gym env.id=support.recorded_envs:{name}"


def collect(env, out, episodes=6):
    result = cli(f"collect --policy random {env} --episodes {episodes} --out {out}")
    assert result.exit_code == 0, result.stderr


@pytest.mark.parametrize("env", [env_of("Bazaar"), "env=gym env.id=FrozenLake-v1"])
def test_a_table_holds_the_same_transitions_as_a_dataset(env):
    spaces = setup_of(f"{env} algo=onppo").agent.spaces
    collect(env, "data")
    meant = sources.read_steps("data", {}, spaces, for_cloning=False)
    for name in ("ep.csv", "ep.tsv", "ep.parquet"):
        collect(env, name)
        assert Path(name).is_file()
        steps = sources.read_steps(name, {}, spaces, for_cloning=False)
        for ours, theirs in zip(jax.tree.leaves(steps), jax.tree.leaves(meant), strict=True):
            np.testing.assert_array_equal(ours, theirs, strict=True)
        assert sources.spaces_of(name, {}).masked == spaces.masked
    assert "never overwritten" in cli(f"collect --policy random {env} --out ep.csv").stderr
    header = Path("ep.csv").read_text(encoding="utf-8").splitlines()[0]
    assert header.startswith("episode,step,obs") and ",=" not in header and ",007" not in header


def test_an_agent_from_a_table_writes_its_own_columns():
    Path("log.csv").write_text("obs_hour,action_buy\n1,0\n2,1")
    run = train("env=none algo=bc expert.data_path=log.csv model.hidden=[8] train.steps=1").run_dir
    assert cli(f"collect {run} {env_of('Week')} --episodes 1 --out ep.csv").exit_code == 0
    assert Path("ep.csv").read_text().startswith("episode,step,obs_hour,action_buy,reward,")


def test_zeros_anywhere_in_a_dataset_are_refused_unless_they_change_nothing():
    collect(env_of("Week"), "data", episodes=1)
    spaces, file = sources.spaces_of("data", {}), Path("data/data/main_data.hdf5")
    meant, whole = sources.read_steps("data", {}, spaces, False), file.read_bytes()
    refusals = []
    for start in range(0, len(whole) - 512, 128):
        file.write_bytes(whole[:start] + bytes(512) + whole[start + 512 :])
        try:
            steps = sources.read_steps("data", {}, spaces, False)
        except UsageError as error:
            refusals.append(str(error))
        else:
            np.testing.assert_equal(jax.tree.leaves(steps), jax.tree.leaves(meant))
    assert refusals and all(str(file) in message for message in refusals)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda _: "{}", "must state the dataset's observation_space, action_space"),
        (lambda _: "[]", "must state the dataset's observation_space"),
        (lambda whole: json.dumps(whole)[:99], "as JSON: "),
        (lambda whole: json.dumps(whole | {"action_space": "{"}), "JSONDecodeError"),
        # Minari would make the env that the dataset names, and so run its code.
        (
            lambda whole: json.dumps({k: v for k, v in whole.items() if k != "action_space"}),
            "must state the dataset's action_space",
        ),
    ],
)
def test_damaged_metadata_is_refused_with_the_file_and_the_cause(change, cause):
    collect("env=gym env.id=CartPole-v1", "data", episodes=1)
    file = Path("data/data/metadata.json")
    file.write_text(change(json.loads(file.read_text())))
    with pytest.raises(UsageError, match=rf"metadata\.json.* {cause}"):
        sources.spaces_of("data", {})


def test_a_dataset_of_times_gets_the_notice_that_an_env_would(caplog):
    collect(env_of("Clock"), "data", episodes=1)
    sources.read_steps("data", {}, sources.spaces_of("data", {}), for_cloning=False)
    assert "entry 0 of the observation of data, float32 erases" in caplog.text


def test_check_gives_the_length_of_the_episodes_that_ended():
    assert ", 168 steps an episode" in cli(f"check {env_of('Week')} algo=dqn").stdout
