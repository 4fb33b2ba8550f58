"""What is legal in an env but is likely to give its user a wrong result."""

from collections.abc import Iterator, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from rlrun.envs.python.factory import Env, agents_layers, layers_of
from rlrun.spaces.kinds import Box, Parts
from rlrun.spaces.precision import erased_changes
from rlrun.spaces.signature import MASK_KEY, Spaces

NAMES_OF_MASKS = (
    *("mask", "masks", "action_masks", "actions_mask", "legal_actions", "legal_moves"),
    *("valid_actions", "avail_actions", "available_actions", "legal_action_mask"),
)

IGNORES_SEED = (
    "The env does not repeat itself from a seed, so this run cannot be repeated or resumed "
    "exactly. Call super().reset(seed=seed), and draw from self.np_random."
)
CARRIES_STATE = (
    "The env carries state from one episode to the next, such as a position in its data or a "
    "generator of its own. Each new copy starts that over: an evaluation's episodes all begin "
    "alike, and a resumed run goes back to the beginning. Set eval.num_envs=1 to play the "
    "evaluation's episodes in turn. Better, draw that state from self.np_random in reset."
)


def running_statistics(env: Env) -> Iterator[str]:
    for layer in (*layers_of(env), *agents_layers(env)):
        for wrapper, key in (
            (gym.wrappers.NormalizeObservation, "env.normalize_obs"),
            (gym.wrappers.NormalizeReward, "env.normalize_reward"),
        ):
            if isinstance(layer, wrapper) and layer.update_running_mean:
                yield (
                    f"{wrapper.__name__} keeps running statistics, which start anew in each "
                    "evaluation and are not saved, so the reported returns are not the true ones. "
                    f"Set {key}=true in its place."
                )


def ignored_masks(spaces: Spaces, info: dict[str, Any]) -> Iterator[str]:
    keys = (spaces.obs.keys or ()) if isinstance(spaces.obs, Parts) else ()
    for where, names in (("The observation", keys), ("info", info)):
        for name in names:
            if name in NAMES_OF_MASKS and spaces.discrete_dims and not spaces.masked:
                yield f"{where} has a key '{name}', but only one named '{MASK_KEY}' masks actions."


def lost_precision(spaces: Spaces, observations: Sequence[Any]) -> Iterator[str]:
    """Entries so far from 0 that float32, in which the agent sees them, hides small changes."""
    for leaf in spaces.leaves:
        values = np.array([np.ravel(leaf.pick(each)) for each in observations])
        if isinstance(leaf.space, Box) and not np.can_cast(values.dtype, np.float32):
            step = erased_changes(values)
            if (lost := step > 0).any():
                yield (
                    f"Entry {lost.argmax()} of the observation{leaf.name} is near "
                    f"{np.abs(values).max(axis=0)[lost][0]:.3g}, where float32 erases changes "
                    f"below about {step[lost][0]:.2g}, also with env.normalize_obs. Subtract its "
                    "usual value in the env."
                )
