"""The ring against a plain list of everything that was added."""

from operator import itemgetter

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlrun import Box, Choices, Parts, Spaces
from rlrun.buffers.prioritized import PrioritizedReplay
from rlrun.buffers.ring import Ring
from rlrun.buffers.uniform import UniformReplay
from rlrun.core.clock import Step
from rlrun.core.types import Obs, Transition
from support.helpers import history

ENVS, SLOTS = 2, 12
OBSERVATIONS = {
    "vector": Box((2,)),
    "image": Box((3, 6, 6), "uint8"),
    "stack": Box((3, 6, 6), "uint8", stack=3),
    "parts": Parts((Box((6, 6, 1)), Box((2,), "uint8")), ("camera", "dial")),
}
add, truncate = jax.jit(Ring.add), jax.jit(Ring.truncate)
windows = jax.jit(Ring.windows, static_argnums=3)


class Counter:
    """An env whose every frame holds a new number."""

    def __init__(self, spaces, first):
        self.spaces, self.number = spaces, first
        self.reset()

    def reset(self):
        self.number += 1
        self.frames = [self.number] * 3

    def obs(self):
        def array_for(leaf):
            stacked = np.reshape(self.frames, (3, 1, 1)) if leaf.space.stack > 1 else self.number
            return (leaf.space.blank() + stacked).astype(leaf.space.blank().dtype)

        return Obs(self.spaces.build(array_for), np.array([[True, self.number % 2 == 0]]))

    def step(self, event):
        before = self.obs()
        self.number += 1
        self.frames = [*self.frames[1:], self.number]
        flags = (np.bool_(event == "terminated"), np.bool_(event == "truncated"))
        step = Transition(
            before, np.int32([self.number]), None, self.obs(), np.float32(self.number / 7), *flags
        )
        if event != "on":
            self.reset()
        return step


def stacked(steps):
    return jax.tree.map(lambda *leaves: np.stack(leaves), *steps)


def filled_ring(kind, events):
    spaces = Spaces(OBSERVATIONS[kind], Choices.of(2), masked=True)
    envs, truth = [Counter(spaces, 100 * env) for env in range(ENVS)], []
    ring = Ring.empty(stacked([Counter(spaces, 0).step("on")] * ENVS), SLOTS, spaces)
    for row in events:
        steps = [env.step(event) for env, event in zip(envs, row, strict=True)]
        ring = add(ring, stacked(steps))
        if (lost := np.array(row) == "abandoned").any():
            ring = truncate(ring, lost)
        truth.append(
            [s._replace(truncated=s.truncated | cut) for s, cut in zip(steps, lost, strict=True)]
        )
    return ring, truth


event = st.sampled_from(["on", "on", "terminated", "truncated", "abandoned"])


@pytest.mark.parametrize("kind", OBSERVATIONS)
@settings(max_examples=25)
@given(events=st.lists(st.tuples(event, event), min_size=1, max_size=60))
def test_every_window_is_what_was_added(kind, events):
    ring, truth = filled_ring(kind, events)
    filled = int(ring.filled)
    assert min(len(truth), SLOTS if kind == "vector" else SLOTS // 2) <= filled <= SLOTS
    for env in range(ENVS):
        batch = jax.device_get(windows(ring, np.arange(SLOTS), np.full(SLOTS, env), 3))
        for age in range(filled):
            expected = [steps[env] for steps in truth[len(truth) - 1 - age :][:3]]
            # A window stops at the write head, and never joins the newest step to the oldest.
            assert batch.valid[age].tolist() == [time < len(expected) for time in range(3)]
            found = jax.tree.map(itemgetter(np.s_[age, : len(expected)]), batch.window)
            jax.tree.map(np.testing.assert_array_equal, found, stacked(expected))


def test_a_frame_is_stored_once_as_bytes_and_an_episodes_last_one_survives():
    ring, _ = filled_ring("stack", [("on", "on"), ("on", "on"), ("truncated", "on"), ("on", "on")])
    assert history(ring).next_obs.value[:, :, 0, 0].tolist() == [
        [1, 1, 2],
        [1, 2, 3],
        [2, 3, 4],
        [5, 5, 6],
    ]
    (frames,) = ring.frames.rings.values()
    assert frames.dtype == np.uint8
    assert frames[0, :7, 0].tolist() == [1, 2, 3, 4, 5, 6, 0]


def test_a_million_atari_steps_need_under_seven_and_a_half_gigabytes():
    spaces = Spaces(Box((4, 84, 84), "uint8", stack=4), Choices.of(2), masked=False)
    obs, flags = Obs(jnp.zeros((4, 4, 84, 84), np.uint8)), jnp.zeros(4, bool)
    example = Transition(obs, jnp.zeros((4, 1), int), None, obs, jnp.zeros(4), flags, flags)
    shapes = jax.eval_shape(UniformReplay(spaces, 10**6, 32).init, example)
    assert 84 * 84 * 10**6 < sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(shapes)) < 7.5e9


@pytest.mark.parametrize("steps", [3, 30])
def test_draws_are_uniform_over_what_is_stored(steps):
    ring, truth = filled_ring("vector", [("on", "on")] * steps)
    batch = UniformReplay(None, 24, 48_000).sample(ring, 1, jax.random.key(0), Step.at(0))
    drawn, counts = np.unique(batch.window.action, return_counts=True)
    assert drawn.tolist() == sorted(step.action[0] for row in truth[-SLOTS:] for step in row)
    np.testing.assert_allclose(counts, counts.mean(), rtol=0.1)


def test_a_prioritized_buffer_never_draws_a_transition_whose_frames_are_gone():
    spaces = Spaces(OBSERVATIONS["stack"], Choices.of(2), masked=True)
    buffer, env = PrioritizedReplay(spaces, 30, 30, 0.6, 0.4, 100, 1e-3), Counter(spaces, 0)
    state, put = buffer.init(stacked([env.step("terminated")])), jax.jit(PrioritizedReplay.add)
    for time in range(90):
        state = put(buffer, state, stacked([env.step("terminated" if 25 < time < 60 else "on")]))
        alive = np.sort(np.asarray(state.ring.slot(np.arange(int(state.ring.filled)))))
        np.testing.assert_array_equal(np.flatnonzero(state.tree[-1]), alive)
