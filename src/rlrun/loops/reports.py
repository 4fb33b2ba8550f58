"""What a loop tells the host about each iteration, and the faults that it can reveal."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from rlrun.core import trees
from rlrun.core.errors import RunError
from rlrun.core.signature import no_legal_choice
from rlrun.core.types import Metrics, Obs, Outcome

FAULTS = ("bad_obs", "bad_reward", "empty_mask")


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Reports:
    """Named columns in a single array, which costs one write and one transfer."""

    rows: Any
    names: tuple[str, ...] = dataclasses.field(metadata={"static": True})

    @staticmethod
    def of(metrics: Metrics) -> "Reports":
        names = tuple(sorted(metrics))
        return Reports(jnp.stack([jnp.float32(metrics[name]) for name in names]), names)

    def columns(self) -> dict[str, NDArray[Any]]:
        return dict(zip(self.names, np.asarray(self.rows).T, strict=True))


def faults(obs: Obs, outcome: Outcome, counts: Array | bool = True) -> Metrics:
    """For each kind of fault, 0 if there is none, or else 1 + where it is."""

    def locate(flags: Array) -> Array:
        flags = (flags.T & counts).T.ravel()
        return jnp.where(flags, jnp.arange(1, len(flags) + 1), 0).max()

    finite = jax.vmap(trees.all_finite)((obs.value, outcome.next_obs.value))
    return {
        "bad_obs": locate(~finite),
        "bad_reward": locate(~jnp.isfinite(outcome.reward)),
        "empty_mask": jnp.int32(0) if obs.mask is None else locate(~obs.mask.any(axis=-1)),
    }


def raise_fault(row: Mapping[str, Any], action_dims: int, when: str) -> None:
    """Raise for the fault in one report, if it has one. An env's fault explains a learner's."""
    for kind, source in (("bad_obs", "observation"), ("bad_reward", "reward")):
        if row[kind]:
            raise RunError(f"Env {int(row[kind]) - 1} gave a NaN or infinite {source} {when}.")
    if row["empty_mask"]:
        env, dim = divmod(int(row["empty_mask"]) - 1, action_dims)
        raise RunError(f"{no_legal_choice(env, dim)} {when}.")
    if not np.isfinite(row.get("loss", 0)):
        raise RunError(f"The loss became NaN or infinite {when}. A lower learner.lr may help.")
