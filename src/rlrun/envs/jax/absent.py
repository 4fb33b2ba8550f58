"""What an offline run has in place of an env to train in."""

import jax.numpy as jnp

from rlrun.core.component import component
from rlrun.core.types import Key, Outcome, PyTree
from rlrun.spaces.signature import Spaces
from rlrun.spaces.team import blank_in


@component
class NoEnv:
    """Nothing happens in it and nothing reads it, so the compiler removes its steps."""

    spaces: Spaces
    max_episode_steps = None

    def reset(self, key: Key) -> tuple[PyTree, PyTree]:
        return (), blank_in(self.spaces.obs)

    def step(self, state: PyTree, action: PyTree, key: Key) -> tuple[PyTree, Outcome]:
        no = jnp.bool(False)
        return (), Outcome(blank_in(self.spaces.obs), jnp.float32(0), no, no)

    def action_mask(self, state: PyTree) -> PyTree:
        return jnp.ones(sum(self.spaces.unshaped().action.sizes), bool)
