"""One recorded episode, and its transitions in the agent's form."""

from typing import Any, NamedTuple

import jax
import numpy as np

from rlrun.core import trees
from rlrun.core.errors import UsageError
from rlrun.core.signature import Spaces
from rlrun.core.types import Obs, Transition


class Recording(NamedTuple):
    """One episode in the env's own form. It has one observation and one mask more than steps."""

    observations: Any
    actions: Any
    rewards: Any
    terminations: Any
    truncations: Any
    masks: Any = None
    seed: int | None = None

    def transitions(self, spaces: Spaces) -> Transition:
        count = len(self.rewards) + 1
        value = spaces.build(
            lambda leaf: leaf.encode(
                np.reshape(leaf.pick(self.observations), (count, *leaf.space.shape))
            )
        )
        action, mask = spaces.action.encode(self.actions), None
        if spaces.masked:
            env_mask = spaces.mask_within(self.observations)
            env_mask = self.masks if env_mask is None else env_mask
            # Where no mask was recorded, every choice counts as legal.
            mask = np.broadcast_to(spaces.choices, (count, *spaces.choices.shape))
            if env_mask is not None:
                mask = spaces.never_empty(spaces.encode_mask(env_mask))
            if not np.take_along_axis(mask[:-1], action[..., None], axis=-1).all():
                raise UsageError("The expert's data holds an action that its own mask forbids.")
        # A recording may stop in mid-episode, and no window may run on into the next one.
        truncated = np.asarray(self.truncations, bool) | (np.arange(count - 1) == count - 2)
        obs, next_obs = (
            trees.each(lambda x, part=part: x[part], Obs(value, mask))
            for part in (np.s_[:-1], np.s_[1:])
        )
        flags: Any = (
            np.asarray(self.rewards, np.float32),
            np.asarray(self.terminations, bool),
            truncated,
        )
        return Transition(obs, action, None, next_obs, *flags)


def stack(steps: list[Any]) -> Any:
    """Values of one space, as one value whose arrays have a leading time axis."""
    return jax.tree.map(lambda *parts: np.stack(parts), *steps)
