"""The storage of every buffer: a circular, first-in first-out array over `[time, env]`."""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rlrun.buffers.frames import Frames, FrameStore, Pointer
from rlrun.core import trees
from rlrun.core.errors import UsageError
from rlrun.core.packing import Arrays, Layout, as_bytes_or_float32
from rlrun.core.types import Batch, Feedback, Key, Transition
from rlrun.spaces.signature import Spaces

SEQUENCE_LENGTH, BURN_IN = 16, 4
"""The defaults of a replay, for a network with memory."""

Entry = tuple[Transition, Pointer | None]


class Ring(NamedTuple):
    """A circular buffer of transitions over `[time, env]`. Its methods return a new ring.

    A transition is addressed by its env and its age. The newest has age 0.

    Attributes:
        rows: The transitions, packed into a few arrays `[time, env, column]`.
        head: The time slot that is written next.
        filled: How many time slots hold data.
        frames: The images, if they are stored apart from the transitions.
        layout: How a transition is packed into `rows`.
        store: Reads and writes `frames`.
    """

    rows: Arrays
    head: Array
    filled: Array
    frames: Frames | None
    layout: Layout
    store: FrameStore | None

    @staticmethod
    def empty(
        example: Transition,
        slots: int,
        spaces: Spaces | None = None,
        episode_steps: int | None = None,
    ) -> "Ring":
        """An empty ring.

        Args:
            example: One transition of each env, for the shapes and dtypes.
            slots: The capacity in steps per env.
            spaces: If given, each image is stored once, however many observations hold it.
            episode_steps: With images, the mean length of an episode at which every slot is
                still used. None stands for 50.
        """
        # In a game, a transition does not begin with the image that the one before ended with.
        store = FrameStore(spaces, slots, episode_steps) if spaces and not spaces.players else None
        entry: Entry = (example, None)
        if store and store.images:
            frames = store.init(example)
            entry = (store.strip(example), Pointer(frames.cursor, frames.age))
        else:
            store, frames = None, None
        layout = Layout.of(entry, as_bytes_or_float32, batch_axes=1)
        rows = {
            name: jnp.zeros((slots, *row.shape), row.dtype)
            for name, row in layout.pack(entry).items()
        }
        return Ring(rows, jnp.int32(0), jnp.int32(0), frames, layout, store)

    @staticmethod
    def holding(steps: Transition) -> "Ring":
        """A full ring of one env's consecutive `steps`, `[time, ...]`, in host memory."""
        layout = Layout.of((steps, None), as_bytes_or_float32, batch_axes=1)
        rows = {name: row[:, None] for name, row in layout.pack((steps, None), np).items()}
        head, filled = (np.asarray(count, np.int32) for count in (0, len(steps.reward)))
        return Ring(rows, head, filled, None, layout, None)  # type: ignore[arg-type]

    def steps(self) -> Transition:
        """The inverse of `holding`."""
        steps: Transition = self.layout.unpack(
            {name: row[:, 0] for name, row in self.rows.items()}
        )[0]
        return steps

    def with_windows(self, windows: Transition) -> "Ring":
        """A full ring of this layout, with one env for each of the `windows`."""
        rows = self.layout.pack((trees.each(lambda leaf: leaf.swapaxes(0, 1), windows), None))
        return self._replace(rows=rows, head=jnp.int32(0), filled=jnp.int32(len(rows["float32"])))

    def columns(self) -> dict[str, list[tuple[str, int]]]:
        """For each of the `rows`, the name and the width of each field in it, in their order."""
        prefixes = {"0": "", "1": "frame/"}  # The two halves of an `Entry`.
        return {
            array: [(prefixes[name[0]] + name[2:], width) for name, width in columns]
            for array, columns in self.layout.columns().items()
        }

    @property
    def slots(self) -> int:
        """The capacity in steps per env."""
        return int(self.rows["float32"].shape[0])

    @property
    def envs(self) -> int:
        """The number of envs."""
        return int(self.rows["float32"].shape[1])

    def slot(self, age: Array | int) -> Array:
        """The index along the time axis of the transitions with this `age`."""
        slot: Array = (self.head - 1 - age) % self.slots
        return slot

    def age(self, slot: Array) -> Array:
        """The age of the transitions in this time `slot`."""
        return self.slot(slot)  # Counting back from the head is its own inverse.

    def add(self, transitions: Transition) -> "Ring":
        """The ring with `transitions`, one per env, added. A full ring drops its oldest."""
        if self.slots * self.envs > 2**30 or (self.store and self.store.places > 2**24):
            raise UsageError("A buffer holds at most 1e9 transitions, and 16e6 images per env.")
        ring = self._replace(
            head=(self.head + 1) % self.slots, filled=jnp.minimum(self.filled + 1, self.slots)
        )
        if self.store is None or self.frames is None:
            return ring._write_newest((transitions, None))
        frames, pointer = self.store.add(self.frames, transitions)
        ring = ring._replace(frames=frames)._write_newest((self.store.strip(transitions), pointer))
        # A step writes up to two frames, so up to two old transitions lose their images.
        for _ in range(2):
            _, oldest = ring._read(ring.filled - 1)
            assert oldest is not None
            ring = ring._replace(filled=ring.filled - self.store.at_risk(frames, oldest))
        return ring

    def windows(self, ages: Array, envs: Array, length: int) -> Batch:
        """Read windows of consecutive transitions.

        Args:
            ages: `[batch]`: the age of each window's first transition.
            envs: `[batch]`: the env of each window.
            length: The steps in a window.

        Returns:
            The batch. Steps past the newest transition do not wrap round, and are not `valid`.
        """
        ages = ages[:, None] - jnp.arange(length)
        valid = (ages >= 0) & (ages < self.filled)
        # An invalid step repeats a real transition, so that no loss gets an empty action mask.
        slots, envs = self.slot(jnp.clip(ages, 0, self.filled - 1)), envs[:, None]
        window, pointer = self.layout.unpack(
            {name: row[slots, envs] for name, row in self.rows.items()}
        )
        if self.store is not None and self.frames is not None:
            window = self.store.fill(self.frames, window, pointer, envs)
        return Batch(window, valid)

    def starts(self, ages: Array, length: int) -> Array:
        """The ages at which the windows start that sampled transitions stand for.

        Those start at them, or with `model.memory` end at them. So no long sequence reaches past
        the newest step, and a new step's high priority goes to a whole sequence.
        """
        if self.newest().obs.memory is None:
            return ages
        return jnp.minimum(ages + length - 1, self.filled - 1)

    def draw(self, count: int, length: int, key: Key) -> Batch:
        """A batch of `count` windows of `length` steps, sampled uniformly with replacement."""
        ages, envs = self.draw_places(count, key)
        return self.windows(self.starts(ages, length), envs, length)

    def draw_places(self, count: int, key: Key) -> tuple[Array, Array]:
        """The ages and the envs of `count` transitions, sampled uniformly with replacement."""
        # Not randint, whose three calls of the generator are three loops on a CPU.
        size = (self.filled * self.envs).astype(jnp.uint32)
        draws = (jax.random.bits(key, (count,)) % size).astype(jnp.int32)
        return draws // self.envs, draws % self.envs

    def newest(self) -> Transition:
        """The newest transition of each env, without any images."""
        return self._read(0)[0]

    def truncate(self, envs: Array) -> "Ring":
        """The ring with the newest transition marked as truncated where `envs` is True."""
        newest, pointer = self._read(0)
        ring = self._write_newest((newest._replace(truncated=newest.truncated | envs), pointer))
        if self.store is None or self.frames is None:
            return ring
        return ring._replace(frames=self.store.end_episodes(self.frames, envs))

    def _read(self, age: Array | int) -> Entry:
        entry: Entry = self.layout.unpack(
            {name: row[self.slot(age)] for name, row in self.rows.items()}
        )
        return entry

    def _write_newest(self, entry: Entry) -> "Ring":
        def put(ring: Array, row: Array) -> Array:
            return jax.lax.dynamic_update_slice_in_dim(ring, row[None], self.slot(0), axis=0)

        return self._replace(rows=jax.tree.map(put, self.rows, self.layout.pack(entry)))


class RingBuffer:
    """The methods of a buffer whose whole state is a ring."""

    in_host_memory: ClassVar[bool] = False

    def add(self, state: Any, transitions: Transition) -> Any:
        """The state with `transitions`, one per env, added."""
        return state.add(transitions)

    def reprioritize(self, state: Any, batch: Batch, feedback: Feedback) -> Any:
        """The state unchanged, since this buffer has no priorities."""
        return state

    def truncate(self, state: Any, envs: Array) -> Any:
        """The state with the newest transition marked as truncated where `envs` is True."""
        return state.truncate(envs)
