"""Images, stored once.

An image is the next observation of one transition and the observation of the following one, and
with frame stacking it is in several more. Here each env has a ring of single frames, and a
transition keeps only a position in it. The last image of an episode takes one extra position.
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from rlrun.core.types import Obs, Transition
from rlrun.spaces.kinds import Box
from rlrun.spaces.leaves import Leaf
from rlrun.spaces.signature import Spaces

LONG_EPISODE = 50
"""For episodes of this many steps and more, last frames take 2% of the room at most."""


class Frames(NamedTuple):
    rings: dict[str, Array]
    """`[env, position, pixel]` for each image of an observation."""
    cursor: Array
    """`[env]`: the position of the current observation."""
    age: Array
    """`[env]`: how many frames of its episode lie before the cursor, up to the stack's depth."""


class Pointer(NamedTuple):
    place: Array
    age: Array


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class FrameStore:
    spaces: Spaces
    slots: int
    episode_steps: int | None = None
    """With episodes that are shorter on average, old data is dropped early. None: long ones."""

    @property
    def images(self) -> dict[str, Box]:
        boxes = {leaf.name: leaf.space for leaf in self.spaces.leaves}
        return {name: box for name, box in boxes.items() if isinstance(box, Box) and box.is_image}

    @property
    def depth(self) -> int:
        return max(box.stack for box in self.images.values())

    @property
    def places(self) -> int:
        last_frames = self.slots // (self.episode_steps or LONG_EPISODE)
        return self.slots + last_frames + self.depth + 8

    def init(self, example: Transition) -> Frames:
        rings = {
            name: jnp.zeros((len(frame), self.places, frame.shape[1]), frame.dtype)
            for name, frame in self._newest(example.obs).items()
        }
        envs = len(example.reward)
        return Frames(rings, jnp.zeros(envs, jnp.int32), jnp.zeros(envs, jnp.int32))

    def add(self, frames: Frames, transitions: Transition) -> tuple[Frames, Pointer]:
        envs = jnp.arange(len(frames.cursor))[:, None]
        places = (frames.cursor[:, None] + jnp.arange(2)) % self.places
        before, after = self._newest(transitions.obs), self._newest(transitions.next_obs)
        rings = {
            name: ring.at[envs, places].set(jnp.stack([before[name], after[name]], axis=1))
            for name, ring in frames.rings.items()
        }
        moved = Frames(rings, places[:, 1], jnp.minimum(frames.age + 1, self.depth))
        ended = transitions.terminated | transitions.truncated
        return self.end_episodes(moved, ended), Pointer(frames.cursor, frames.age)

    def end_episodes(self, frames: Frames, ended: Array) -> Frames:
        ended = ended & (frames.age > 0)
        cursor = (frames.cursor + ended) % self.places
        return Frames(frames.rings, cursor, jnp.where(ended, 0, frames.age))

    def at_risk(self, frames: Frames, pointer: Pointer) -> Array:
        """Whether the next write could reach a frame that these transitions, one per env, need."""
        distance = (frames.cursor - pointer.place) % self.places
        return (distance > self.places - self.depth - 5).any()

    def strip(self, transitions: Transition) -> Transition:
        def without_images(obs: Obs) -> Obs:
            def array_for(leaf: Leaf) -> Array | None:
                return None if leaf.name in self.images else self.spaces.array(obs.value, leaf)

            return obs._replace(value=self.spaces.build(array_for))

        return transitions._replace(
            obs=without_images(transitions.obs), next_obs=without_images(transitions.next_obs)
        )

    def fill(
        self, frames: Frames, stripped: Transition, pointer: Pointer, envs: Array
    ) -> Transition:
        """Put the images back into transitions that came from the given envs."""

        def with_images(obs: Obs, offset: int) -> Obs:
            def array_for(leaf: Leaf) -> Array:
                if (box := self.images.get(leaf.name)) is None:
                    return jnp.asarray(self.spaces.array(obs.value, leaf))
                back = jnp.minimum(jnp.arange(box.stack)[::-1], pointer.age[..., None] + offset)
                places = (pointer.place[..., None] + offset - back) % self.places
                stacks = frames.rings[leaf.name][envs[..., None], places]
                return stacks.reshape(*pointer.place.shape, *box.shape)

            return obs._replace(value=self.spaces.build(array_for))

        return stripped._replace(
            obs=with_images(stripped.obs, 0), next_obs=with_images(stripped.next_obs, 1)
        )

    def _newest(self, obs: Obs) -> dict[str, Array]:
        arrays = {leaf.name: self.spaces.array(obs.value, leaf) for leaf in self.spaces.leaves}
        return {
            name: arrays[name].reshape(len(arrays[name]), box.stack, -1)[:, -1]
            for name, box in self.images.items()
        }
