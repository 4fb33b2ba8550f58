"""Picking among the legal choices of each action dimension."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from rlrun.core.types import Action, Key, Mask

Values = Float[Array, "*batch dim choice"]


def hide_illegal(values: Values, legal: Mask) -> Values:
    return jnp.where(legal, values, -jnp.inf)


def greedy(values: Values, legal: Mask) -> Action:
    """The legal choice of highest value in each dimension."""
    return jnp.argmax(hide_illegal(values, legal), axis=-1)


def best(values: Values, legal: Mask) -> Mask:
    """All legal choices that tie for the highest value. Never none, even of NaNs."""
    return legal & ~(values < hide_illegal(values, legal).max(axis=-1, keepdims=True))


def chosen(estimates: Array, action: Action) -> Array:
    """Each dimension's entry for its choice, from `[*batch, dim, choice, *more]`."""
    # Not a gather, whose gradient is a scatter: this fuses with its neighbours.
    is_chosen = jnp.arange(estimates.shape[action.ndim]) == action[..., None]
    more = tuple(range(is_chosen.ndim, estimates.ndim))
    return jnp.where(jnp.expand_dims(is_chosen, more), estimates, 0).sum(axis=action.ndim)


def uniform(key: Key, legal: Mask) -> Action:
    """A uniformly random legal choice in each dimension."""
    return greedy(jax.random.uniform(key, legal.shape), legal)


def uniform_probs(legal: Mask) -> Values:
    return jnp.asarray(legal / legal.sum(axis=-1, keepdims=True))


def explore(key: Key, preferred: Mask, legal: Mask, eps: Array) -> Action:
    """In each dimension, pick a legal choice with probability `eps`, and else a preferred one.

    There is one coin per env and per dimension. A coin shared by the dimensions would only ever
    try the preferred action or a wholly random one, never the former with one part changed.
    """
    # One draw holds the coin and the choice, because each draw is a loop of its own on a CPU.
    noise = jax.random.uniform(key, (*legal.shape[:-1], 1 + legal.shape[-1]))
    coin, scores = noise[..., :1], noise[..., 1:]
    return greedy(scores, jnp.where(coin < eps, legal, preferred))


def explored_probs(preferred_probs: Values, legal: Mask, eps: Array | float) -> Values:
    """The distribution that `explore` makes of the distribution of preferred choices."""
    return (1 - eps) * preferred_probs + eps * uniform_probs(legal)
