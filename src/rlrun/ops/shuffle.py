"""A random order without a sort, which on a CPU costs an eighth of a PPO update."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Int

from rlrun.core.types import Key

ROUNDS = 32
"""One for each bit of a random word."""


def permutation(key: Key, count: int) -> Int[Array, " count"]:
    """The swap-or-not shuffle (Hoang, Morris and Rogaway 2012).

    Each round pairs every index with its mirror image about a random pivot, and tosses a coin for
    each pair. Any one index is then uniform but for a chance of 2**-32 that it never moved.
    """
    words = jax.random.bits(key, (count + ROUNDS,))
    coins, pivots = words[:count], (words[count:] % count).astype(jnp.int32)

    def swap_or_not(round_index: Array, positions: Array) -> Array:
        mirror = pivots[round_index] - positions
        mirror += count * (mirror < 0)
        coin = coins[jnp.maximum(positions, mirror)] >> round_index.astype(jnp.uint32) & 1
        return jnp.where(coin == 1, mirror, positions)

    order: Array = jax.lax.fori_loop(np.int32(0), ROUNDS, swap_or_not, jnp.arange(count))
    return order
