"""A tabular model: one parameter for each observation and output."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from rlrun.core.component import component
from rlrun.core.errors import UsageError
from rlrun.core.types import PyTree
from rlrun.spaces.kinds import Choices
from rlrun.spaces.signature import Spaces

MAX_ROWS = 2**20


@component
class Table:
    def torso(self, spaces: Spaces) -> nn.Module:
        boxes = [leaf for leaf in spaces.leaves if not isinstance(leaf.space, Choices)]
        if boxes or math.prod(_sizes(spaces)) > MAX_ROWS or not spaces.discrete:
            raise UsageError(
                "model=table needs discrete actions and at most "
                f"{MAX_ROWS:,} Discrete observations, "
                f"but the env has {spaces}. Use a network, as in algo=dqn."
            )
        return Row(spaces)

    def head(self, width: int, name: str, gain: float = 1.0) -> nn.Module:
        # A lookup is a product with a one-hot row, which an accelerator would otherwise round.
        zeros = nn.initializers.zeros
        return nn.Dense(width, use_bias=False, kernel_init=zeros, precision="highest", name=name)


class Row(nn.Module):
    """One-hot over all combinations of the observation's parts."""

    spaces: Spaces

    def __call__(self, value: PyTree, extra: Array | None = None) -> Array:
        parts = jnp.concatenate(
            [self.spaces.array(value, leaf) for leaf in self.spaces.leaves], axis=-1
        )
        sizes = _sizes(self.spaces)
        return jax.nn.one_hot(
            jnp.ravel_multi_index(tuple(parts.T), sizes, mode="clip"), math.prod(sizes)
        )


def _sizes(spaces: Spaces) -> list[int]:
    return [
        size
        for leaf in spaces.leaves
        if isinstance(leaf.space, Choices)
        for size in leaf.space.sizes
    ]
