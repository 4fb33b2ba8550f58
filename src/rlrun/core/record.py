"""The base of the data that passes between parts."""

import dataclasses
from typing import Any, Self, dataclass_transform

import jax


@dataclass_transform(frozen_default=True)
class Record:
    """A subclass is a frozen dataclass and a pytree.

    Its fields are read by name. One that is None holds no array, and adds nothing to a checkpoint.
    """

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True)(cls))

    def _replace(self, **changes: Any) -> Self:
        """A copy with some fields changed, as for a named tuple."""
        return type(self)(**vars(self) | changes)
