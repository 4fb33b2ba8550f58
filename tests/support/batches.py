"""Batches written by hand, and learners whose network is a table."""

import dataclasses

import jax.numpy as jnp

from rlrun.core.types import Batch, Obs, Transition


def batch_of(obs, action, next_obs, reward, terminated=False, next_mask=None, log_prob=None):
    """Windows of one step each, over Discrete observations."""
    count = len(obs)

    def rows(values, dtype):
        return None if values is None else jnp.asarray(values, dtype).reshape(count, 1, -1)

    def flags(values):
        return jnp.broadcast_to(jnp.asarray(values), (count,))[:, None]

    mask = None if next_mask is None else jnp.asarray(next_mask)[:, None]
    window = Transition(
        Obs(rows(obs, int)),
        rows(action, None),
        rows(log_prob, float),
        Obs(rows(next_obs, int), mask),
        rows(reward, float)[..., 0],
        flags(terminated),
        flags(False),
    )
    return Batch(window, flags(True))


def with_methods(learner, **methods):
    fields = {field.name: getattr(learner, field.name) for field in dataclasses.fields(learner)}
    return type("Rigged", (type(learner),), methods)(**fields)


def with_table(learner):
    """The params are then the network's output for each observation."""
    return with_methods(learner, forward=lambda _, params, obs, key=None: jnp.asarray(params)[obs.value[..., 0]])
