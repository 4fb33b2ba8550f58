"""What a loop reports to the host about each iteration, and the faults that it can reveal."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from rlrun.core import trees
from rlrun.core.errors import RunError
from rlrun.core.metrics import OUTSIDE
from rlrun.core.packing import Packed, as_float32
from rlrun.core.types import Metrics, Obs, Outcome
from rlrun.spaces.signature import Spaces, no_legal_choice

Reports: TypeAlias = dict[str, NDArray[Any]]
"""For each metric, its sum over each of several iterations or steps."""


def pack_metrics(metrics: Metrics) -> Packed:
    """Pack the metrics into a single array, which costs one write and one transfer."""
    return Packed.of({name: jnp.float32(value) for name, value in metrics.items()}, as_float32)


def find_faults(obs: Obs, outcome: Outcome, active: Array | bool = True) -> Metrics:
    """For each kind of fault, 0 if no `active` env has it, or else 1 + its flat index."""

    def locate(flags: Array) -> Array:
        flags = (flags.T & active).T.ravel()
        return jnp.where(flags, jnp.arange(1, len(flags) + 1), 0).max()

    info = outcome.info or {}
    finite = jax.vmap(trees.all_finite)((obs.value, outcome.next_obs.value))
    numbers = (outcome.reward, outcome.costs, outcome.duration)
    return {
        "bad_obs": locate(~finite),
        "bad_reward": locate(~jax.vmap(trees.all_finite)(numbers)),
        "empty_mask": jnp.int32(0) if obs.mask is None else locate(~obs.mask.any(axis=-1)),
        OUTSIDE: locate(info[OUTSIDE]) if OUTSIDE in info else jnp.int32(0),
    }


def raise_fault(row: Mapping[str, Any], spaces: Spaces, when: str) -> None:
    """Raise if a report has a fault. Env faults come first, as they can cause a NaN loss."""
    paid = "reward or cost" if spaces.costs else "reward"
    paid += ", or a bad duration," if spaces.duration else ""
    for kind, source in (("bad_obs", "observation"), ("bad_reward", paid)):
        if row[kind]:
            raise RunError(f"Env {int(row[kind]) - 1} gave a NaN or infinite {source} {when}.")
    if row[OUTSIDE]:
        raise RunError(
            f"Env {int(row[OUTSIDE]) - 1} gave an observation {when} that lies outside its "
            "space: no choice of a discrete one, or beyond 0 to 255 where the dtype is uint8."
        )
    if row["empty_mask"]:
        env, dim = divmod(int(row["empty_mask"]) - 1, spaces.discrete_dims)
        raise RunError(f"{no_legal_choice(spaces, env, dim)} {when}.")
    if not np.isfinite(row.get("loss", 0)):
        raise RunError(f"The loss became NaN or infinite {when}. A lower learner.lr may help.")
