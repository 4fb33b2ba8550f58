"""`env.manager=base`: envs stepped one after another in this process."""

import contextlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from rlrun.core.info import Totals
from rlrun.envs.python.adapter import EnvAdapter
from rlrun.envs.python.factory import EnvFactory
from rlrun.envs.python.vector import Records, Start, no_op, record_type
from rlrun.spaces.signature import Spaces
from rlrun.system.isolation import Isolation, keeping_signal_handlers


class SyncVectorEnv:
    """Holds the envs with the given indices. A worker passes its slice of the shared `records`."""

    steps_in_background: ClassVar[bool] = False

    def __init__(
        self, factory: EnvFactory, spaces: Spaces, indices: range, records: Records | None = None
    ) -> None:
        self.records = np.zeros(len(indices), record_type(spaces)) if records is None else records
        self.spaces, self.decode = spaces, spaces.action.decode
        self.isolation, self.adapters = Isolation(factory.modules), dict[int, EnvAdapter]()
        self.ended_info, self.lost = list[Totals](), set[int]()
        try:
            for row, index in enumerate(indices):
                self.isolation = Isolation(factory.modules)  # Each is made as the first was.
                with self.isolation:
                    env = factory.make()
                record = self.records[row, ...]
                self.adapters[index] = EnvAdapter(env, index, spaces, record, factory.curriculum)
        except BaseException:
            self.close()
            raise

    def start(self, starts: Mapping[int, Start]) -> Records:
        with self.isolation, keeping_signal_handlers():
            for index, start in starts.items():
                self.adapters[index].start(start)
        return self.records

    def step(self, actions: NDArray[Any], while_waiting: Callable[[], None] = no_op) -> Records:
        while_waiting()
        self.ended_info = []
        with self.isolation:
            for adapter, action in zip(
                self.adapters.values(), _unbatch(self.decode(actions)), strict=True
            ):
                if totals := adapter.step(action):
                    self.ended_info.append(totals)
        return self.records

    def episode_info(self) -> list[Totals]:
        return [adapter.episode_info.totals() for adapter in self.adapters.values()]

    def close(self) -> None:
        while self.adapters:  # Dropped too, since an env may hold its licence until it is deleted.
            # An env that fails to close must not hide the result, or the error, of its run.
            with contextlib.suppress(Exception), self.isolation:
                self.adapters.popitem()[1].env.close()


def _unbatch(batch: Any) -> Iterable[Any]:
    """The actions of a batch, which for a Dict or Tuple space is a dict or tuple of batches."""
    if isinstance(batch, dict):
        return (dict(zip(batch, parts, strict=True)) for parts in _unbatch(tuple(batch.values())))
    return zip(*map(_unbatch, batch), strict=True) if isinstance(batch, tuple) else iter(batch)
