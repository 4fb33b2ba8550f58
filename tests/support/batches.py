"""Batches written by hand, and learners whose network is a table."""

import dataclasses

import jax
import jax.numpy as jnp

from rlrun.core.types import Batch, Obs, Transition
from support.helpers import jax_env, setup_of


def batch_of(obs, action, next_obs, reward, terminated=False, next_mask=None, log_prob=None):
    """Windows of one step each, over Discrete observations."""
    count = len(obs)

    def rows(values, dtype):
        return None if values is None else jnp.asarray(values, dtype).reshape(count, 1, -1)

    def flags(values):
        return jnp.broadcast_to(jnp.asarray(values, bool), (count,))[:, None]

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
    fields = {f.name: getattr(learner, f.name) for f in dataclasses.fields(learner) if f.init}
    return type("Rigged", (type(learner),), methods)(**fields)


def with_table(learner):
    """The params are then the network's output for each observation."""

    def look_up(_, params, obs, key=None, train=False):
        return jnp.asarray(params)[obs.value[..., 0]]

    return with_methods(
        learner, **{"q_outputs" if hasattr(learner, "q_outputs") else "forward": look_up}
    )


def trajectory(*arguments, truncated=False, **options):
    """The same arguments as one window."""
    batch = jax.tree.map(lambda leaf: leaf.swapaxes(0, 1), batch_of(*arguments, **options))
    truncated = jnp.broadcast_to(jnp.asarray(truncated, bool), batch.valid.shape)
    return batch._replace(window=batch.window._replace(truncated=truncated))


def learner_of(line="", kind="discrete"):
    return setup_of(f"{jax_env('Cue')} +env.kwargs.kind={kind} {line}").agent.learner
