"""Every env option trains for a moment, evaluates and resumes, with the real package."""

import json

import numpy as np
import pytest

import rlrun
from rlrun.config import catalog
from rlrun.core.streams import Stream
from rlrun.envs.python.vector import Episode, Start
from rlrun.loops.records import read_obs
from support.helpers import TINY, agent_and_state, assert_same_state, cli, history, setup_of, train

pytestmark = pytest.mark.slow

BRIEF = (
    f"{TINY} env.num_envs=2 train.steps=80 train.warmup=60 "
    "eval.episodes=2 policy.eps_decay_steps=50"
)
PIXELS = "model.conv=[[4,8,8]]"
NEEDS = {
    "gym": "env.id=Blackjack-v1",
    **dict.fromkeys(["pendulum", "hopper", "playground", "moving"], "env.action_bins=3"),
    "pendulumnovel": "env.action_bins=3 model.memory=gru train.rollout=1",
    "pointmaze": "env.action_bins=3 buffer=her",
    **dict.fromkeys(["twostep", "simplespread", "jaxmarl"], "algo=idqn"),
    "pettingzoo": "env.id=support.team_envs:Relay algo=vdn",
    "simulation": "env.id=support.simulators:Stages",
    # A run that is extended has been evaluated once more, and so has other earlier weights.
    **dict.fromkeys(["pgx", "openspiel"], "eval.opponents=[random]"),
    "smax": "algo=qmix",
    "atari": f"{PIXELS} env.manager=base",
}
LIKE_ANOTHER = ("pong", "qbert", "halfcheetah", "none")
"""All but the last differ from `atari` and `hopper` in their id alone, and their presets' tests
train them."""


def option(name):
    line = f"env={name} {NEEDS.get(name, '')}"
    needs_extra = "extra:" in catalog.options("env")[name].read_text()
    return pytest.param(line, id=name, marks=[pytest.mark.extras] * needs_extra)


@pytest.mark.parametrize(
    "line",
    [
        *(option(name) for name in catalog.options("env") if name not in LIKE_ANOTHER),
        "env=gym env.id=Taxi-v4",
        "env=maze env.action_factors=[2,2]",
    ],
)
def test_trains_evaluates_and_resumes_exactly(line):
    line += f" {BRIEF} learner.lr_decay_steps=80"
    whole, half = train(line), train(f"{line} train.steps=66")
    assert json.loads(cli(f"eval {whole.run_dir} --json").stdout)["mean"] == whole.eval_return
    assert rlrun.resume(half.run_dir, ["train.steps=80"]).updates == 10
    assert_same_state(whole.run_dir, half.run_dir)


@pytest.mark.extras
@pytest.mark.parametrize("manager", ["base", "envpool"])
def test_atari_stacks_come_back_from_the_buffer_as_the_env_showed_them(manager):
    setup = setup_of(f"env=qbert env.manager={manager} env.num_envs=1")
    assert setup.env.spaces.obs == rlrun.Box((4, 84, 84), "uint8", 1 / 255, stack=4)
    envs = setup.env.open(1)
    frames = read_obs(setup.env.spaces, envs.start({0: Start(Episode(0, Stream.ENV, 0, 0))})).value[
        0
    ]
    assert (frames == frames[-1]).all()  # What storing frames once relies on.
    rewards, random = [], np.random.default_rng(0)
    for _ in range(300):
        records = envs.step(random.integers(6, size=(1, 1), dtype=np.int32))
        np.testing.assert_array_equal(
            read_obs(setup.env.spaces, records, "next_obs").value[0, :-1], frames[1:]
        )
        frames = read_obs(setup.env.spaces, records).value[0]
        rewards.append(records["reward"].item())
    envs.close()
    assert max(rewards) >= 25  # The game's own points, which reports keep.


@pytest.mark.extras
def test_envpool_stores_true_transitions_and_says_that_it_cannot_replay(caplog):
    run = train(f"env=cartpole env.manager=envpool {TINY} train.warmup=396")
    stored = history(agent_and_state(run.run_dir)[1].buffer)
    before, after = stored.obs.value, stored.next_obs.value
    assert stored.terminated.sum() > 1
    np.testing.assert_allclose(after[:, 0], before[:, 0] + 0.02 * before[:, 1], atol=1e-6)
    assert (np.abs(before[1:][stored.terminated[:-1]]) <= 0.05).all()
    assert rlrun.resume(run.run_dir, ["train.steps=440"]).steps == 440
    assert "did not replay" in caplog.text


@pytest.mark.extras
@pytest.mark.parametrize(
    ("name", "file"), [("cartpole", "a b/clip.mp4"), ("maze", "clip.gif"), ("minatar", "clip.mp4")]
)
def test_video(name, file):
    import imageio.v2 as imageio

    run = train(f"env={name} {BRIEF}")
    assert cli(f"eval {run.run_dir} --video '{file}' eval.deterministic=false").exit_code == 0
    with imageio.get_reader(file) as reader:
        frames = [frame[..., :3] for frame in reader]
    assert len(frames) > 1 and max(frames[0].shape) >= 240
    assert any((frame != frames[0]).any() for frame in frames)
    assert cli(f"eval {run.run_dir} --video clip.avi").exit_code == 2
