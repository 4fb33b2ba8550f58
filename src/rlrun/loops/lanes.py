"""Several runs in one compiled program, spread over the devices."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from rlrun.core import trees
from rlrun.loops.traces import remembered

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Lanes:
    """A single lane has no axis of its own, so a run alone pays nothing for this."""

    count: int
    devices: tuple[Any, ...]

    @staticmethod
    def on(count: int, devices: Sequence[Any]) -> "Lanes":
        return Lanes(count, tuple(devices[:count]))

    def share(self, tree: T) -> T:
        """Put one tree for all the lanes on the devices."""
        return self._put(tree, PartitionSpec())

    def stack(self, members: Sequence[T]) -> T:
        """Put one tree per lane on the devices. Copies of the last fill up the last device."""
        if self.count == 1:
            return self.share(members[0])
        padded = [*members, *[members[-1]] * (-self.count % len(self.devices))]
        stacked = trees.each(lambda *leaves: _stack(leaves), *padded)
        return self._put(stacked, PartitionSpec("lane"))

    def split(self, stacked: T) -> list[T]:
        """One tree per lane, on the host."""
        if self.count == 1:
            return [stacked]
        leaves, structure = jax.tree.flatten(jax.device_get(stacked))
        return [
            jax.tree.unflatten(structure, [leaf[lane] for leaf in leaves])
            for lane in range(self.count)
        ]

    @functools.cache  # noqa: B019 - the programs are meant to outlive their first run
    def jit(
        self, function: Callable[..., Any], shared: int = 0, donate: tuple[int, ...] = ()
    ) -> Any:
        """Map a function over the lanes. Its first `shared` arguments are the same for all."""
        if self.count == 1:
            return jax.jit(remembered(function, self.devices[0]), donate_argnums=donate)

        def mapped(*arguments: Any) -> Any:
            lanes = jax.vmap(functools.partial(function, *arguments[:shared]))
            return lanes(*arguments[shared:])

        def sharded(*arguments: Any) -> Any:
            same, split = PartitionSpec(), PartitionSpec("lane")
            specs = (same,) * shared + (split,) * (len(arguments) - shared)
            return jax.shard_map(
                mapped, mesh=self._mesh(), in_specs=specs, out_specs=split, check_vma=False
            )(*arguments)

        on_one = remembered(mapped, self.devices[0], name=("mapped", function, shared))
        return jax.jit(sharded if len(self.devices) > 1 else on_one, donate_argnums=donate)

    def _put(self, tree: T, spec: PartitionSpec) -> T:
        place = NamedSharding(self._mesh(), spec) if len(self.devices) > 1 else self.devices[0]
        placed: T = jax.device_put(tree, place)
        return placed

    def _mesh(self) -> Mesh:
        return Mesh(np.array(self.devices), ("lane",))


def _stack(leaves: Sequence[Any]) -> Any:
    return jax.numpy.stack(leaves) if trees.is_key(leaves[0]) else np.stack(leaves)
