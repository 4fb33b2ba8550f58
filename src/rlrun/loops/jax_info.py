"""The totals of `core.info` for JAX envs: one array over the envs for each name."""

import jax.numpy as jnp
from jax import Array

from rlrun.core.info import COUNT, LAST, PREFIXES, SUM
from rlrun.core.metrics import OUTSIDE
from rlrun.core.types import Metrics, Outcome
from rlrun.envs.jax.vector import JaxVectorEnv


def blank(env: JaxVectorEnv, count: int) -> Metrics:
    return {prefix + key: jnp.zeros(count) for key in env.info_keys() for prefix in PREFIXES}


def add(totals: Metrics, outcome: Outcome, active: Array | bool = True) -> Metrics:
    """Every step of a compiled env has every key, so NaN stands for "not at this step"."""
    totals = dict(totals)
    for key, value in (outcome.info or {}).items():
        if key != OUTSIDE:
            given = jnp.isfinite(value) & active
            totals[LAST + key] = jnp.where(given, value, totals[LAST + key])
            totals[SUM + key] += jnp.where(given, value, 0)
            totals[COUNT + key] = jnp.where(given, 1, totals[COUNT + key])
    return totals


def record_step(totals: Metrics, outcome: Outcome) -> tuple[Metrics, Metrics]:
    """The totals of the episodes that go on, and the sum over those that this step has ended."""
    totals, ended = add(totals, outcome), outcome.terminated | outcome.truncated
    report = {name: jnp.where(ended, total, 0).sum() for name, total in totals.items()}
    return {name: jnp.where(ended, 0, total) for name, total in totals.items()}, report
