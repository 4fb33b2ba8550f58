"""TD targets. `discount` is γⁿ for an n-step transition, and 0 after a termination.

A discrete action has one head of Q-values for each of its dimensions, so each head gets a target.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from rlrun.ops import choices
from rlrun.ops.distributions import Categorical
from rlrun.ops.shapes import assert_shapes


@assert_shapes
def td_target(
    reward: Float[Array, " batch"],
    discount: Float[Array, " batch"],
    next_value: Float[Array, "#batch *rest"],
) -> Float[Array, "batch *rest"]:
    """r + γV(s') (Sutton and Barto 2018, section 6.1)."""
    rest = tuple(range(1, next_value.ndim))
    return jnp.expand_dims(reward, rest) + jnp.expand_dims(discount, rest) * next_value


@assert_shapes
def double_q_value(
    q_target: Float[Array, "batch dim choice *atoms"],
    q_selector: Float[Array, "batch dim choice"],
    legal: Bool[Array, "... dim choice"],
) -> Float[Array, "batch dim *atoms"]:
    """Q_target(s, argmax Q_selector(s, ·)) over the legal choices (van Hasselt et al. 2016).

    With the target network as the selector, this is DQN's max Q_target (Mnih et al. 2015).
    """
    return choices.gather(q_target, choices.greedy(q_selector, legal))


@assert_shapes
def soft_q_value(
    q_target: Float[Array, "batch dim choice"],
    q_selector: Float[Array, "batch dim choice"],
    legal: Bool[Array, "... dim choice"],
    alpha: float,
) -> Float[Array, "batch dim"]:
    """The expected Q_target under softmax(Q_selector / α), plus α times that policy's entropy.

    With the target network as the selector, this is α logsumexp(Q / α) (Haarnoja et al. 2017).
    """
    policy = Categorical.of(q_selector / alpha, legal)
    return (jnp.exp(policy.log_probs) * q_target).sum(axis=-1) + alpha * policy.entropy()


@assert_shapes
def munchausen_bonus(
    q: Float[Array, "batch dim choice"],
    action: Int[Array, "batch dim"],
    legal: Bool[Array, "... dim choice"],
    temperature: Array | float,
    floor: Array | float,
) -> Float[Array, "batch dim"]:
    """τ log π(a | s) for π = softmax(Q / τ), down to `floor` (Vieillard et al. 2020)."""
    log_probs = Categorical.of(q / jnp.expand_dims(temperature, -1), legal).log_probs
    return jnp.maximum(temperature * choices.gather(log_probs, action), floor)


@assert_shapes
def soft_bonus(
    q: Float[Array, "batch dim choice"],
    legal: Bool[Array, "... dim choice"],
    temperature: Array | float,
    munchausen: Array | float,
    floor: Array | float,
) -> Float[Array, "batch dim"]:
    """What π = softmax(Q / τ) earns in a state beside the reward.

    That is τ times its entropy, plus `munchausen` times the mean of its `munchausen_bonus`.
    """
    temperature, floor = jnp.expand_dims(temperature, -1), jnp.expand_dims(floor, -1)
    log_probs = Categorical.of(q / temperature, legal).log_probs
    scaled = jnp.where(legal, temperature * log_probs, 0)
    return (jnp.exp(log_probs) * (munchausen * jnp.maximum(scaled, floor) - scaled)).sum(axis=-1)


@assert_shapes
def truncated_quantiles(
    quantiles: Float[Array, "critic batch atom"], dropped: int
) -> Float[Array, "batch kept"]:
    """All critics' quantiles in order, less the `dropped` highest (Kuznetsov et al. 2020)."""
    pooled = jnp.concatenate(list(quantiles), axis=-1)
    return -jax.lax.top_k(-pooled, pooled.shape[-1] - dropped)[0]


@assert_shapes
def categorical_projection(
    values: Float[Array, "*batch atom"],
    probs: Float[Array, "*batch atom"],
    support: Float[Array, " point"],
) -> Float[Array, "*batch point"]:
    """Split each value's mass between its neighbours on an even support (Bellemare et al. 2017).

    Weighing by distance, and not by a floor and a ceiling, keeps the mass of a value that lies
    exactly on a point of the support.
    """
    last = len(support) - 1
    position = jnp.clip((values - support[0]) / (support[-1] - support[0]) * last, 0, last)
    nearness = jnp.maximum(1 - jnp.abs(position[..., None, :] - jnp.arange(last + 1)[:, None]), 0)
    return (nearness * probs[..., None, :]).sum(axis=-1)


@assert_shapes
def categorical_range(
    values: Float[Array, "batch atom"], probs: Float[Array, "batch atom"], tail: float
) -> tuple[Array, Array]:
    """The ends beyond which no distribution over rising `values` has over `tail` of its mass."""
    up_to = jnp.cumsum(probs, axis=-1)
    is_within = (up_to > tail) & (up_to - probs < 1 - tail)
    return values.min(where=is_within, initial=jnp.inf), values.max(
        where=is_within, initial=-jnp.inf
    )


@assert_shapes
def smooth_action(
    key: Array, action: Float[Array, "batch dim"], std: float, clip: float
) -> Float[Array, "batch dim"]:
    """Target policy smoothing: add clipped noise, within [-1, 1] (Fujimoto et al. 2018)."""
    noise = jnp.clip(std * jax.random.normal(key, action.shape), -clip, clip)
    return jnp.clip(action + noise, -1, 1)
