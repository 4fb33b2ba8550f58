"""Picking among the legal choices of each action dimension."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from rlrun.core.types import Action, Key, Mask

Values = Float[Array, "*batch dim choice"]


def mask_logits(values: Values, legal: Mask) -> Values:
    """`values` of `[..., dim, choice]`, with -inf where `legal` is False."""
    return jnp.where(legal, values, -jnp.inf)


def greedy(values: Values, legal: Mask) -> Action:
    """`[..., dim]`: the `legal` choice with the highest of the `values`, in each dimension."""
    return jnp.argmax(mask_logits(values, legal), axis=-1)


def greedy_mask(values: Values, legal: Mask) -> Mask:
    """All legal choices that tie for the highest value. Never empty, even if the values are NaN."""
    ties = ~(values < mask_logits(values, legal).max(axis=-1, keepdims=True))
    # XLA may compute the values twice and round them otherwise, so that none reaches the maximum.
    return legal & (ties | jax.nn.one_hot(greedy(values, legal), values.shape[-1], dtype=bool))


def gather(values: Array, action: Action) -> Array:
    """The entry of each dimension's action, as in Q(s, a).

    Args:
        values: `[*batch, dim, choice, *atoms]`.
        action: `[*batch, dim]`.

    Returns:
        `[*batch, dim, *atoms]`.
    """
    # A masked sum fuses with its neighbours, while XLA's gather has a scatter as its gradient.
    is_chosen = jnp.arange(values.shape[action.ndim]) == action[..., None]
    atom_axes = tuple(range(is_chosen.ndim, values.ndim))
    return jnp.where(jnp.expand_dims(is_chosen, atom_axes), values, 0).sum(axis=action.ndim)


def uniform(key: Key, legal: Mask) -> Action:
    """A uniformly random legal choice in each dimension."""
    return greedy(jax.random.uniform(key, legal.shape), legal)


def uniform_probs(legal: Mask) -> Values:
    return jnp.asarray(legal / legal.sum(axis=-1, keepdims=True))


def explore(key: Key, preferred: Mask, legal: Mask, eps: Array) -> Action:
    """ε-greedy, with one coin per env and per dimension.

    A coin shared by the dimensions would only ever try the greedy action or a wholly random one,
    and never the greedy action with one part changed.

    Args:
        key: For the coins and the choices.
        preferred: `[..., dim, choice]`: the choices of a dimension that does not explore.
        legal: `[..., dim, choice]`: the choices of a dimension that does.
        eps: The probability that a dimension explores.

    Returns:
        `[..., dim]`: a uniform draw from the one or the other.
    """
    # The coin and the choice come from one random call, because each call is a loop on a CPU.
    noise = jax.random.uniform(key, (*legal.shape[:-1], 1 + legal.shape[-1]))
    coin, scores = noise[..., :1], noise[..., 1:]
    return greedy(scores, jnp.where(coin < eps, legal, preferred))


def explored_probs(preferred_probs: Values, legal: Mask, eps: Array | float) -> Values:
    """The probability of each choice under `explore`, from its probability without exploring."""
    return (1 - eps) * preferred_probs + eps * uniform_probs(legal)
