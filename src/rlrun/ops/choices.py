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


def chosen(values: Values, action: Action) -> Float[Array, "*batch dim"]:
    """The value of each dimension's choice."""
    # Not a gather, whose gradient is a scatter: this fuses with its neighbours.
    is_chosen = jnp.arange(values.shape[-1]) == action[..., None]
    return jnp.where(is_chosen, values, 0).sum(axis=-1)


def uniform(key: Key, legal: Mask) -> Action:
    """A uniformly random legal choice in each dimension."""
    return greedy(jax.random.uniform(key, legal.shape), legal)


def explore(key: Key, preferred: Action, legal: Mask, eps: Array) -> Action:
    """Replace each dimension's choice, with probability `eps`, by a uniform legal one.

    There is one coin per env and per dimension. A coin shared by the dimensions would only ever
    try the preferred action or a wholly random one, never the former with one part changed.
    """
    # One draw holds the coin and the choice, because each draw is a loop of its own on a CPU.
    noise = jax.random.uniform(key, (*preferred.shape, 1 + legal.shape[-1]))
    coin, scores = noise[..., 0], noise[..., 1:]
    return jnp.where(coin < eps, greedy(scores, legal), preferred)


def explored_probs(preferred_probs: Values, legal: Mask, eps: Array | float) -> Values:
    """The distribution that `explore` makes of the distribution of preferred choices."""
    count = jnp.maximum(legal.sum(axis=-1, keepdims=True), 1)
    return (1 - eps) * preferred_probs + eps * legal / count


def greedy_probs(values: Values, legal: Mask) -> Values:
    return jax.nn.one_hot(greedy(values, legal), values.shape[-1])
