"""Returns over windows of transitions."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from rlrun.core.types import Batch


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


def traced_returns(
    reward: Float[Array, "batch time *more"],
    discount: Float[Array, "batch time *more"],
    next_value: Float[Array, "batch time *more"],
    trace: Float[Array, "batch time *more"],
    next_estimate: Float[Array, "batch time *more"],
) -> Float[Array, "batch time *more"]:
    """G[t] = reward + discount * (next_value + trace * (G[t + 1] - next_estimate)), backwards.

    With a trace of λ these are λ-returns, and with σρ + (1 - σ)π those of Q(σ) (Sutton and Barto
    2018, sections 12.8 and 7.6). The trace must be 0 where the next step is not of this episode.
    """

    def back(later: Array, step: tuple[Array, ...]) -> tuple[Array, Array]:
        base, carried = step
        return (now := base + carried * later), now

    base = reward + discount * (next_value - trace * next_estimate)
    steps = tuple(jnp.moveaxis(x, 1, 0) for x in jnp.broadcast_arrays(base, discount * trace))
    return jnp.moveaxis(
        jax.lax.scan(back, jnp.zeros_like(base[:, 0]), steps, reverse=True)[1], 0, 1
    )


def goes_on(batch: Batch) -> Bool[Array, "batch time"]:
    """Whether the window's next step exists and is of the same episode."""
    next_stored = jnp.pad(batch.stored[:, 1:], ((0, 0), (0, 1)))
    return next_stored & ~batch.window.terminated & ~batch.window.truncated


def lambda_returns(batch: Batch, next_value: Array, gamma: float, lam: float) -> Array:
    """Less the value of each state, these are GAE's advantages (Schulman et al. 2016)."""
    discount = gamma * ~batch.window.terminated
    return traced_returns(
        batch.window.reward, discount, next_value, lam * goes_on(batch), next_value
    )
