"""Several runs in one compiled program, sharded over the devices."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from rlrun.core import trees
from rlrun.system.trace_cache import cached_trace

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class RunBatch:
    """Runs along a leading axis. A single run has no such axis, so it pays nothing for this."""

    count: int
    devices: tuple[Any, ...]

    @staticmethod
    def on(count: int, devices: Sequence[Any]) -> "RunBatch":
        return RunBatch(count, tuple(devices[:count]))

    def replicate(self, tree: T) -> T:
        """Put one tree for all the runs on the devices."""
        return self._put(tree, PartitionSpec())

    def stack(self, runs: Sequence[T]) -> T:
        """Put one tree per run on the devices. The last run is repeated as padding."""
        if self.count == 1:
            return self.replicate(runs[0])
        padded = [*runs, *[runs[-1]] * (-self.count % len(self.devices))]
        stacked = trees.each(lambda *leaves: _stack(leaves), *padded)
        return self._put(stacked, PartitionSpec("run"))

    def split(self, stacked: T) -> list[T]:
        """One tree per run, on the host."""
        if self.count == 1:
            return [stacked]
        leaves, structure = jax.tree.flatten(jax.device_get(stacked))
        return [
            jax.tree.unflatten(structure, [leaf[run] for leaf in leaves])
            for run in range(self.count)
        ]

    @functools.cache  # noqa: B019 - the programs are meant to outlive their first run
    def jit(
        self, function: Callable[..., Any], shared: int = 0, donate: tuple[int, ...] = ()
    ) -> Any:
        """Map a function over the runs. Its first `shared` arguments are the same for all."""
        if self.count == 1:
            return jax.jit(cached_trace(function, self.devices[0]), donate_argnums=donate)

        def mapped(*arguments: Any) -> Any:
            over_runs = jax.vmap(functools.partial(function, *arguments[:shared]))
            return over_runs(*arguments[shared:])

        def sharded(*arguments: Any) -> Any:
            same, split = PartitionSpec(), PartitionSpec("run")
            specs = (same,) * shared + (split,) * (len(arguments) - shared)
            return jax.shard_map(
                mapped, mesh=self._mesh(), in_specs=specs, out_specs=split, check_vma=False
            )(*arguments)

        on_one = cached_trace(mapped, self.devices[0], name=("mapped", function, shared))
        return jax.jit(sharded if len(self.devices) > 1 else on_one, donate_argnums=donate)

    def _put(self, tree: T, spec: PartitionSpec) -> T:
        place = NamedSharding(self._mesh(), spec) if len(self.devices) > 1 else self.devices[0]
        placed: T = jax.device_put(tree, place)
        return placed

    def _mesh(self) -> Mesh:
        return Mesh(np.array(self.devices), ("run",))


def _stack(leaves: Sequence[Any]) -> Any:
    return jax.numpy.stack(leaves) if trees.is_key(leaves[0]) else np.stack(leaves)
