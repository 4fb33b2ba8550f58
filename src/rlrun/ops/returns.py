"""Returns over windows of transitions."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int


class NStep(NamedTuple):
    """The return is `reward + discount * V(next observation of step number last)`."""

    reward: Float[Array, " batch"]
    discount: Float[Array, " batch"]
    last: Int[Array, " batch"]


def n_step(
    reward: Float[Array, "batch time"],
    terminated: Bool[Array, "batch time"],
    truncated: Bool[Array, "batch time"],
    stored: Bool[Array, "batch time"],
    gamma: float,
) -> NStep:
    """Fold each window up to the end of its first episode (Sutton and Barto 2018, section 7.1).

    The discount follows the steps really taken. Only termination stops the bootstrap: a time limit
    or the end of the stored data does not.
    """
    time = jnp.arange(reward.shape[1])
    first_end = jnp.where(terminated | truncated, time, len(time)).min(axis=1)
    last = jnp.minimum(first_end, stored.sum(axis=1) - 1)
    taken = time <= last[:, None]
    folded = jnp.where(taken, gamma**time * reward, 0).sum(axis=1)
    discount = jnp.where((taken & terminated).any(axis=1), 0, gamma ** (last + 1))
    return NStep(folded, discount, last)
