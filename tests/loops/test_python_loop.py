"""What the Python loop dispatches, and in which order."""

from contextlib import closing

import jax
import numpy as np
import pytest

from rlrun.assembly.resources import threads_for
from rlrun.core.clock import Step
from rlrun.core.streams import Stream
from rlrun.envs.python.vector import record_type
from rlrun.loops.common import keys_from
from rlrun.loops.python_loop import PythonLoop
from rlrun.loops.records import as_bytes, read_bytes, read_obs, read_outcome
from rlrun.loops.run_batch import RunBatch
from rlrun.spaces.kinds import Box, Choices, Parts
from rlrun.spaces.signature import Spaces
from rlrun.system.program import Program
from support.helpers import TINY, setup_of

PPO = (
    "algo=onppo preset=none env.num_envs=4 model.hidden=[16] train.rollout=1 learner.minibatches=1"
)


def opened(line):
    setup = setup_of(line)
    envs = setup.env.open(4)
    batch = RunBatch.on(1, jax.devices())
    return PythonLoop(batch, setup.agent, 0, envs, 0, None, setup.env), closing(envs)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (f"{TINY} env.manager=base", "act"),
        (f"{TINY} env.manager=base env.in_loop=false", "act act"),
    ],
)
def test_what_two_steps_dispatch(monkeypatch, line, expected):
    (loop, envs), events = opened(line), []

    def note(owner, name, word):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *x: events.append(word(x[0])) or original(*x))

    note(Program, "__call__", lambda program: "act" if program is loop.act[None][1] else "learn")
    monkeypatch.setattr("rlrun.loops.python_loop.PAUSE_EVERY_S", 1e3)
    with envs:
        loop.advance(8)
    assert " ".join(events) == expected


def test_an_on_policy_action_comes_from_the_newest_policy():
    loop, envs = opened(f"{PPO} env.manager=base learner.lr=0.1")
    with envs:
        loop.advance(4)
    state = loop.snapshot(0)
    policy = setup_of(PPO).agent.output(loop.deployed()[0], None, state["obs"])
    assert np.abs(np.exp(policy.log_probs) - 0.5).max() > 0.01
    decision = state["decision"]
    np.testing.assert_allclose(policy.log_prob(decision.action), decision.log_prob, atol=1e-5)


def test_the_device_reads_from_bytes_what_the_host_reads_from_records():
    parts = (Box((3,), "uint8"), Box((2, 2)), Choices.of((5, 7)), Box(()))
    spaces = Spaces(Parts(parts), Choices.of((3, 2)), masked=True)
    records, random = np.zeros(3, record_type(spaces)), np.random.default_rng(0)
    fields = [
        records[obs][name] for obs in ("obs", "next_obs") for name in records[obs].dtype.names
    ]
    for field in (*fields, records["reward"], records["terminated"], records["truncated"]):
        field[:] = random.integers(2, size=field.shape) * random.uniform(1, 200, field.shape)
    found = jax.jit(lambda rows: read_bytes(spaces, rows))(as_bytes(records))
    expected = read_outcome(spaces, records), read_obs(spaces, records)
    jax.tree.map(lambda a, b: np.testing.assert_array_equal(a, b, strict=True), found, expected)


def test_keys_that_are_derived_in_bulk_are_those_of_each_stream_and_step():
    agent = setup_of(f"{TINY} train.hold_noise=4").agent
    keys_at = keys_from(agent, np.uint32(7), Step.at(240), 9)
    for time in range(9):
        step = Step.at(240 + time * agent.num_envs)
        expected = agent.acting_key(7, step), Stream.ENV.key(7, step), Stream.UPDATE.key(7, step)
        assert tuple(keys_at(time)) == expected


def test_threads_go_by_the_size_of_a_minibatch():
    line = "algo=onppo preset=none env.num_envs=4 train.rollout=1024 learner.minibatches="
    assert [threads_for(setup_of(f"{line}{count}"), 8) for count in (16, 1)] == [1, 8]
