"""What an env gives is converted exactly, or refused by name, and does not affect rlrun."""

import json
import os
import signal
import warnings
from pathlib import Path

import jax
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import rlrun
from rlrun import Box, Choices, Parts, Spaces
from rlrun.core.streams import Stream
from rlrun.envs.python.adapter import EnvAdapter
from rlrun.envs.python.spaces import read_obs_space
from rlrun.envs.python.vector import Episode, Start, record_type
from support import odd_envs
from support.helpers import REPO, TINY, assert_same_state, cli, gym_env, jax_env, setup_of, train

BRIEF = f"{TINY} train.steps=60"


def odd(name, **kwargs):
    arguments = "".join(f" +env.kwargs.{key}={value}" for key, value in kwargs.items())
    return f"env=gym env.manager=base env.id=support.odd_envs:{name}{arguments}"


@given(
    st.sampled_from([spaces.Box(0, 255, (), np.uint8), spaces.Discrete(9, start=-3)]),
    st.sampled_from([np.int16, np.int64, np.uint64]),
    st.lists(st.one_of(st.integers(-5, 260), st.integers(0, 2**40)), min_size=1, max_size=4),
)
def test_an_integer_is_stored_as_it_is_or_is_refused(space, dtype, values):
    shown = [np.array(value).astype(dtype) for value in (0, 0, *values, 0)]
    form = Spaces(read_obs_space(space), Choices.of(2))
    adapter = EnvAdapter(odd_envs.Scripted(space, shown), 0, form, np.zeros((), record_type(form)))
    adapter.start(Start(Episode(0, Stream.ENV, 0, 0)))
    first, last = (0, 255) if isinstance(space, spaces.Box) else (-3, 5)
    for value in map(int, shown[1:-1]):
        if not first <= value <= last:
            with pytest.raises(rlrun.UsageError, match=f"holds {value},"):
                adapter.step(0)
            return
        adapter.step(0)
        assert adapter.record["next_obs"]["value"].item() == value - first


def adapter_after_usual_steps():
    space = spaces.Box(-9, 9, (2,), np.float64)
    form = Spaces(read_obs_space(space), Choices.of(2))
    env = odd_envs.Scripted(space, [np.array([n, 0.1]) for n in range(9)], info={"fuel": 2})
    adapter = EnvAdapter(env, 0, form, np.zeros((), record_type(form)))
    adapter.start(Start(Episode(0, Stream.ENV, 0, 0)))
    for _ in range(4):
        adapter.step(0)
    return adapter


def test_steps_of_the_usual_form_are_recorded_whole():
    adapter = adapter_after_usual_steps()
    for field in ("obs", "next_obs"):
        np.testing.assert_array_equal(adapter.record[field]["value"], np.float32([4, 0.1]))
    assert adapter.record[["reward", "terminated", "truncated"]].item() == (1, False, False)
    assert (adapter.length, adapter.episode_info.totals()["info_sum/fuel"]) == (4, 8)


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ((np.zeros((2, 1)), 1.0, False, False, {}), r"has the shape \[2, 1\]"),
        ((np.zeros(2, complex), 1.0, False, False, {}), "the dtype complex128"),
        ((np.zeros(2), None, False, False, {}), "reward must be one number"),
        ((np.zeros(2), 1.0, None, False, {}), "terminated must be one number"),
        ((np.zeros(2), 1.0, False, "", {}), "truncated must be one number"),
        ((np.zeros(2), 1.0, False, False, None), "with info a dict"),
        ((np.zeros(2), 1.0, False, {}), "step must return"),
    ],
)
def test_a_step_of_another_form_is_checked_however_late_it_comes(result, message):
    adapter = adapter_after_usual_steps()
    adapter.env.step = lambda action: result
    with pytest.raises(rlrun.UsageError, match=message):
        adapter.step(0)


@pytest.mark.slow
@pytest.mark.parametrize("value", [270, -1])
def test_a_byte_that_would_wrap_late_in_an_episode_stops_the_run(value):
    with pytest.raises(rlrun.RunError, match=rf"holds {value} at \[1\].*uint8"):
        train(f"{odd('late', value=value)} {BRIEF}")


@pytest.mark.slow
def test_a_byte_that_would_wrap_in_a_jax_env_stops_the_run():
    with pytest.raises(rlrun.RunError, match=r"at step 12 that lies outside.*uint8"):
        train(f"{jax_env('Overflowing')} {BRIEF}")


@pytest.mark.slow
@pytest.mark.parametrize(
    "env", [*(odd("ends_with", last=x) for x in ("none", "past", "text")), odd("ends_with_nan")]
)
def test_a_terminal_observation_may_be_anything(env):
    assert train(f"{env} {BRIEF}").eval_return == (2 if "nan" in env else 3)


@pytest.mark.parametrize(
    ("env", "notice"),
    [
        (odd("offset", by=1.7e9), "Entry 1 of the observation is near 1.7e+09"),
        (odd("offset", by=1e5, cue=0.001), "float32 erases"),
        (odd("offset", by=1e5), None),
        (odd("Days"), "carries state from one episode to the next"),
        (odd("Days", by_chance=True), "does not repeat itself from a seed"),
        (odd("keyed", key="mask"), "The observation has a key 'mask'"),
        (odd("keyed", key="legal_actions", where="info"), "info has a key 'legal_actions'"),
        (odd("keyed", key="action_mask"), None),
    ],
)
def test_what_may_mislead_gets_one_notice(caplog, env, notice):
    setup_of(env)
    assert [notice in message for message in caplog.messages] == [True] * bool(notice)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("env=gym env.id=CartPole-v1 env.wrappers=[NormalizeObservation]", "env.normalize_obs"),
        (odd("self_normalising"), "env.normalize_reward"),
        (odd("NoSeed"), "reset(self, *, seed=None, options=None)"),
        (odd("NoOptions"), "reset(self, *, seed=None, options=None)"),
        (odd("with_mission"), "key 'mission'"),
        (odd("with_mission"), "FilterObservation,filter_keys:[image]"),
        (f"{odd('unpicklable')} env.manager=subprocess", "env.manager=base"),
        (f"{odd('largest_actions', dtype='float32')} algo=sac", "has none"),
        ("env=gym env.id=CartPole-v1 env.num_envs=1e6", "at most 65,536"),
        ("algo=onppo model.hidden=[1000000] train.rollout=65536", "besides the run's state"),
        pytest.param(
            "env=pong env.manager=envpool env.wrappers=[AtariPreprocessing]",
            "would drop any others",
            marks=pytest.mark.extras,
        ),
    ],
)
def test_what_cannot_give_a_true_result_is_refused_before_a_folder_is_made(line, message):
    result = cli(f"train {line}")
    assert (result.exit_code, Path("runs").exists()) == (2, False)
    assert message in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        f"{odd('with_mission')} env.wrappers=[{{_target_:FilterObservation,filter_keys:[image]}}]",
        f"{odd('tables')} env.wrappers=[{{_target_:FrameStackObservation,stack_size:8}}]",
        f"{odd('unpicklable')} env.manager=auto env.num_workers=2",
        "env=gym env.id=Pendulum-v1 algo=sac "
        "env.wrappers=[{_target_:RescaleAction,min_action:[-1],max_action:[3]}]",
        pytest.param(
            "env=atari env.id=PongNoFrameskip-v4 buffer.capacity=99", marks=pytest.mark.extras
        ),
    ],
)
def test_an_ordinary_env_can_train(line):
    assert cli(f"check {line}").exit_code == 0


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_the_largest_float_is_no_bound(dtype):
    action = setup_of(f"{odd('largest_actions', dtype=dtype)} algo=onppo").agent.spaces.action
    assert action.decode(np.float32([2.5])).tolist() == [2.5]


@pytest.mark.extras
def test_envpool_does_not_fire_on_reset_in_a_new_run():
    assert not setup_of("env=pong env.manager=envpool").env.factory.kwargs["use_fire_reset"]


def test_an_env_of_which_only_one_can_exist_trains_and_is_evaluated():
    line = f"{odd('Licensed')} {BRIEF} env.num_envs=1"
    run = train(f"{line} eval.num_envs=1 eval.every=0")
    assert run.eval_return == json.loads(cli(f"eval {run.run_dir} --json").stdout)["mean"] == 3
    with pytest.raises(rlrun.RunError, match=r"eval\.num_envs=1 eval\.every=0"):
        train(line)


def test_a_run_needs_no_evaluation():
    run = train(f"{TINY} eval.episodes=0")
    assert (run.status, run.eval_return) == ("finished", None)
    assert_same_state(run.run_dir, train(TINY).run_dir)
    assert len(json.loads(cli(f"eval {run.run_dir} --json").stdout)["returns"]) == 10
    assert cli(f"compare {run.run_dir}").exit_code == 0


def test_what_an_env_does_to_the_process_holds_for_the_env_alone():
    Path("data").mkdir()
    Path("data/prices.txt").touch()
    before = (os.getcwd(), False, signal.getsignal(signal.SIGINT))
    assert train(f"{odd('Meddling')} {BRIEF} run_dir=run").eval_return == 3
    assert (os.getcwd(), jax.config.jax_enable_x64, signal.getsignal(signal.SIGINT)) == before
    assert [file.name for file in Path("data").iterdir()] == ["prices.txt"]


def test_what_an_envs_module_does_at_import_holds_for_the_env_alone():
    Path("data").mkdir()
    Path("data/prices.txt").write_text("12345")
    Path("moves.py").write_text(
        "import os\nfrom support.odd_envs import FromFile\nos.chdir('data')"
    )
    run = train(f"env=gym env.id=moves:FromFile +env.kwargs.path=prices.txt {BRIEF} run_dir=run")
    assert (run.eval_return, Path("run/result.json").exists()) == (4, True)


def test_an_env_that_fails_in_another_folder_names_the_runs_own(tmp_path, monkeypatch):
    Path("prices.txt").write_text("12345")
    train(f"{odd('FromFile', path='prices.txt')} {BRIEF} run_dir=run")
    monkeypatch.chdir("run")
    for command in ("eval .", "resume . train.steps=99"):
        assert f"was started in {tmp_path}." in cli(command).stderr


@pytest.mark.slow
def test_a_loaded_agent_warns_once_if_it_gets_no_mask():
    agent = rlrun.load(train(f"{gym_env('Masked')} +env.kwargs.way=info {BRIEF}").run_dir)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        agent.predict(0, mask=[1] * 5)
        agent.q_values(0)
        assert not caught
        agent.predict(0)
        agent.sample(0)
    assert ["trained with action masks" in str(each.message) for each in caught] == [True]


ONE, EQUAL, UNEQUAL = Choices.of(3), Choices.of((2, 2)), Choices.of((3, 2))


@pytest.mark.parametrize(
    ("space", "mask", "expected"),
    [
        (ONE, [np.bool_(False), np.array(1), 1.0], [[0, 1, 1]]),
        (ONE, {0, 2}, [[1, 0, 1]]),
        (EQUAL, np.array([[1, 0], [0, 1]]), [[1, 0], [0, 1]]),
        (UNEQUAL, np.array([[0, 1, 1], [1, 0, 1]]), [[0, 1, 1], [1, 0, 0]]),
        (UNEQUAL, [[0, 1, 1], [1, 0, 0]], [[0, 1, 1], [1, 0, 0]]),
        (UNEQUAL, np.array([[0, 1, 1], [1, 0]], object), [[0, 1, 1], [1, 0, 0]]),
        (Choices((2,) * 4, (0,) * 4, (2, 2)), np.eye(2)[[[0, 1], [1, 1]]], [[1, 0]] + [[0, 1]] * 3),
        (Parts((ONE, EQUAL)), [{1}, np.eye(2)], [[0, 1, 0], [1, 0, 0], [0, 1, 0]]),
    ],
)
def test_a_mask_may_have_any_natural_form(space, mask, expected):
    assert Spaces(Box((1,)), space).encode_mask(mask).tolist() == expected


@pytest.mark.parametrize("mask", [[0, -np.inf, 0], [1, np.nan, 0], [0, 2], {5}, ["a", "b", "c"]])
def test_a_mask_that_could_mean_something_else_is_refused(mask):
    with pytest.raises(rlrun.UsageError, match="mask"):
        Spaces(Box((1,)), ONE).encode_mask(mask)


@pytest.mark.slow
@pytest.mark.extras
@pytest.mark.parametrize("name", ["odd_keys", "wrapped_by_hand"])
def test_an_env_that_trains_can_be_recorded_and_cloned(name):
    train(f"{odd(name)} {BRIEF} run_dir=run")
    assert cli("collect run --out data").exit_code == 0
    result = cli(f"check {odd(name)} algo=bc expert.data_path=data")
    assert result.exit_code == 0, result.stderr


@pytest.mark.extras
@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("observations", lambda x: x[:-1], "observations have the shape"),
        ("actions", lambda x: x + 2, "action that is not in"),
        ("actions", lambda x: x + 0.5, "action that is not in"),
        ("rewards", lambda x: x * np.nan, "NaN"),
        ("terminations", lambda x: x[:1], "terminations have the shape"),
        ("rewards", lambda x: x[:, None], None),
        ("actions", lambda x: x[:, None].astype(float), None),
    ],
)
def test_a_dataset_trains_or_is_refused_by_its_episodes_number(name, change, message):
    import h5py

    assert cli(f"collect {REPO}/tests/fixtures/format_1/run_hosted --out data").exit_code == 0
    with h5py.File("data/data/main_data.hdf5", "a") as file:
        values = change(file[f"episode_1/{name}"][()])
        del file[f"episode_1/{name}"]
        file[f"episode_1/{name}"] = values
    result = cli("check env=cartpole algo=bc expert.data_path=data")
    assert result.exit_code == (2 if message else 0), result.stderr
    assert not message or ("Episode 1 " in result.stderr and message in result.stderr)
