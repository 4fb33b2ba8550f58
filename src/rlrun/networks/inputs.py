"""From observations as they are stored to the numbers that a network reads."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from rlrun.core.types import PyTree
from rlrun.spaces.kinds import Box, Choices
from rlrun.spaces.signature import Spaces


def flatten(spaces: Spaces, value: PyTree, extra: Array | None = None) -> Array:
    """Flatten each observation of a batch into one float vector.

    Args:
        spaces: The env's spaces.
        value: A batch of `Obs.value`. Discrete parts become one-hot, and a Box is scaled.
        extra: `[batch, n]`: further inputs to append, such as a critic's action.

    Returns:
        `[batch, features]`.
    """
    parts = [flat(leaf.space, spaces.array(value, leaf)) for leaf in spaces.leaves]
    return jnp.concatenate(parts if extra is None else [*parts, extra], axis=-1)


def flat(space: Box | Choices, batch: Array) -> Array:
    """One float vector per observation: choices become one-hot, and a Box is scaled."""
    if isinstance(space, Box):
        return _scaled(space, batch).reshape(len(batch), -1)
    return one_hot(space.sizes, batch)


def one_hot(sizes: tuple[int, ...], batch: Array) -> Array:
    """Each dimension's choice as one-hot, joined end to end."""
    dims = np.repeat(np.arange(len(sizes)), sizes)
    choices = np.concatenate([np.arange(size) for size in sizes])
    return (batch[:, dims] == choices).astype(jnp.float32)


def action_vector(spaces: Spaces, action: Array) -> Array:
    """A batch of actions as inputs: choices as one-hot, and floats as the env gets them.

    A pointer is left out, as its number says nothing without the rows in their order.
    """
    chosen, floats = spaces.split(action)
    dims = [dim for dim, axes in enumerate(spaces.axes) if all(x.picks is None for x in axes)]
    sizes = tuple(spaces.action.sizes[dim] for dim in dims)
    kept = chosen if len(dims) == spaces.discrete_dims else chosen[:, np.array(dims, int)]
    parts = [one_hot(sizes, kept)] if dims else []
    parts += [jnp.clip(floats, -1, 1)] if spaces.box else []
    return jnp.concatenate(parts, axis=-1) if parts else jnp.zeros((len(action), 0))


def image(space: Box, batch: Array) -> Array:
    """`[batch, height, width, channel]`, from any layout. Stacked frames become channels."""
    pixels = _scaled(space, batch)
    if len(space.shape) == 2:
        return pixels[..., None]
    if _channels_first(space):
        pixels = jnp.moveaxis(pixels, -3, -1)
    if len(space.shape) == 4:
        pixels = jnp.moveaxis(pixels, 1, -2)
    return pixels.reshape(*pixels.shape[:3], -1)


def sides(space: Box) -> tuple[int, ...]:
    """An image's height and width."""
    channels_last = len(space.shape) > 2 and not _channels_first(space)
    return space.shape[-3:-1] if channels_last else space.shape[-2:]


def _channels_first(space: Box) -> bool:
    first, middle, last = space.shape[-3:]
    if len(space.shape) == 3 and space.stack > 1:
        return True
    # Two equal neighbours are the sides of a square image. Otherwise channels are the shorter end.
    if (first == middle) != (middle == last):
        return middle == last
    return first < last


def _scaled(space: Box, batch: Array) -> Array:
    return batch.astype(jnp.float32) * space.scale
