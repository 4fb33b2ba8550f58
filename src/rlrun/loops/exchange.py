"""What crosses between the host and the device at each hosted step: one array each way."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from rlrun.core.signature import Spaces
from rlrun.core.types import Action, Metrics, Obs, Outcome
from rlrun.envs.hosted.pool import read_obs, read_outcome, record_type
from rlrun.loops.reports import Reports


def read_bytes(spaces: Spaces, rows: Array) -> tuple[Outcome, Obs]:
    """On the device, what the host reads from the records whose `[env, byte]` these are."""
    records = _fields(rows, record_type(spaces))
    return read_outcome(spaces, records), read_obs(spaces, records)


def _fields(rows: Array, dtype: np.dtype[Any]) -> Any:
    if dtype.fields:
        return {
            name: _fields(rows[:, start : start + field.itemsize], field)
            for name, (field, start, *_) in dtype.fields.items()
        }
    cells = rows.reshape(len(rows), math.prod(dtype.shape), dtype.base.itemsize)
    is_flag = dtype.base.kind == "b"
    values = cells != 0 if is_flag else jax.lax.bitcast_convert_type(cells, dtype.base)
    return values.reshape(len(rows), *dtype.shape)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Answer:
    """An action and a report, as 32-bit words."""

    words: Any
    names: tuple[str, ...] = dataclasses.field(metadata={"static": True})

    @staticmethod
    def of(action: Action, metrics: Metrics) -> "Answer":
        report = Reports.of(metrics)
        parts = [part.ravel().view(jnp.uint32) for part in (action, report.rows)]
        return Answer(jnp.concatenate(parts), report.names)

    def read(self, like: NDArray[Any]) -> tuple[NDArray[Any], Reports]:
        """The action, in the form of `like`, and the report."""
        words = np.array(self.words)
        action, row = words[: like.size], words[like.size :]
        return action.view(like.dtype).reshape(like.shape), Reports(
            row.view(np.float32), self.names
        )
