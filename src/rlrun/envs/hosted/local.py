"""`env.manager=base`: envs stepped one after another in this process."""

import contextlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from rlrun.core.signature import Spaces
from rlrun.envs.hosted.pool import Records, Start, nothing, record_type
from rlrun.envs.hosted.recipe import Recipe
from rlrun.envs.hosted.slot import Slot


class LocalPool:
    """Holds the envs with the given indices. A worker passes its share of the shared `records`."""

    works_alone: ClassVar[bool] = False

    def __init__(
        self, recipe: Recipe, spaces: Spaces, indices: range, records: Records | None = None
    ) -> None:
        self.records = np.zeros(len(indices), record_type(spaces)) if records is None else records
        self.decode = spaces.action.decode
        self.slots = {
            index: Slot(recipe.make(), index, spaces, self.records[place, ...])
            for place, index in enumerate(indices)
        }

    def start(self, starts: Mapping[int, Start]) -> Records:
        for index, start in starts.items():
            self.slots[index].start(start)
        return self.records

    def step(self, actions: NDArray[Any], meanwhile: Callable[[], None] = nothing) -> Records:
        meanwhile()
        for slot, action in zip(self.slots.values(), _each(self.decode(actions)), strict=True):
            slot.step(action)
        return self.records

    def close(self) -> None:
        for slot in self.slots.values():
            # An env that fails to close must not hide the result, or the error, of its run.
            with contextlib.suppress(Exception):
                slot.env.close()


def _each(batch: Any) -> Iterable[Any]:
    """The actions of a batch, which for a Dict or Tuple space is a dict or tuple of batches."""
    if isinstance(batch, dict):
        return (dict(zip(batch, parts, strict=True)) for parts in _each(tuple(batch.values())))
    return zip(*map(_each, batch), strict=True) if isinstance(batch, tuple) else iter(batch)
