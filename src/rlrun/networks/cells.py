"""The GRU and the LSTM, as Flax cells.

Each gets its inputs already multiplied by their weights, which is done for a whole sequence at
once. That leaves one product of matrices for each step, where Flax's own cells have up to six.
"""

import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from rlrun.core.errors import UsageError
from rlrun.core.fields import Built
from rlrun.core.types import Key
from rlrun.system.importing import import_object

LONGEST_TIME_CONSTANT = 200


class GatedCell(nn.RNNCellBase):
    features: int
    gates: ClassVar[int]

    @nn.nowrap
    def recurrent_term(self, hidden: Array) -> Array:
        shape = (self.features, self.gates * self.features)
        return hidden @ self.param("kernel", nn.initializers.orthogonal(), shape)

    @property
    def keep_bias(self) -> Any:
        """Units start with time constants from 2 steps up (Tallec and Ollivier 2018).

        With no bias, all would halve at each step, and a gradient could not span twenty.
        """
        return np.log(np.geomspace(2, LONGEST_TIME_CONSTANT, self.features, dtype=np.float32) - 1)


class GRU(GatedCell):
    """Cho et al. 2014."""

    gates: ClassVar[int] = 3

    @nn.nowrap
    def initialize_carry(self, rng: Key, input_shape: tuple[int, ...]) -> Array:
        return jnp.zeros((*input_shape[:-1], self.features))

    @nn.compact
    def __call__(self, hidden: Array, inputs: Array) -> tuple[Array, Array]:
        reset_x, keep_x, new_x = jnp.split(inputs, 3, axis=-1)
        reset_h, keep_h, new_h = jnp.split(self.recurrent_term(hidden), 3, axis=-1)
        new = jnp.tanh(new_x + nn.sigmoid(reset_x + reset_h) * new_h)
        hidden = new + nn.sigmoid(keep_x + keep_h + self.keep_bias) * (hidden - new)
        return hidden, hidden


class LSTM(GatedCell):
    """Hochreiter and Schmidhuber 1997, with a forget gate."""

    gates: ClassVar[int] = 4

    @nn.nowrap
    def initialize_carry(self, rng: Key, input_shape: tuple[int, ...]) -> tuple[Array, Array]:
        zeros = jnp.zeros((*input_shape[:-1], self.features))
        return zeros, zeros

    @nn.compact
    def __call__(self, carry: tuple[Array, Array], inputs: Array) -> tuple[Any, Array]:
        cell, hidden = carry
        keep, write, read, new = jnp.split(inputs + self.recurrent_term(hidden), 4, axis=-1)
        cell = nn.sigmoid(keep + self.keep_bias) * cell
        cell += nn.sigmoid(write - self.keep_bias) * jnp.tanh(new)
        hidden = nn.sigmoid(read) * jnp.tanh(cell)
        return (cell, hidden), hidden


CELLS: dict[Any, type[GatedCell]] = {"gru": GRU, "lstm": LSTM}


def cell_class(memory: Any) -> Any:
    """The class that `model.memory` stands for, or None."""
    if isinstance(memory, type):
        return memory if issubclass(memory, nn.RNNCellBase) else None
    return CELLS.get(memory) if isinstance(memory, str) else None


ALLOWED = f"none, {', '.join(CELLS)}, or a Flax cell as module:Class"


def _named_cell(value: Any, key: str, section: Mapping[str, Any]) -> Any:
    if value in ("none", *CELLS):
        return value
    if not (isinstance(value, str) and re.search("[.:]", value)):
        raise UsageError(f"{key} must be {ALLOWED}, not {value!r}.")
    cell = import_object(value)
    if not (isinstance(cell, type) and cell_class(cell)):
        raise UsageError(f"{key}: {value} must be a subclass of flax.linen.RNNCellBase.")
    return cell


Cell = Annotated[Any, Built(_named_cell, ALLOWED)]
"""`none`, a name in `CELLS`, or a subclass of Flax's `RNNCellBase`."""
