"""How runs lie on the devices: several runs in one program, or one run on several devices."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec, SingleDeviceSharding

from rlrun.core import trees
from rlrun.ops.sharding import DATA_AXIS
from rlrun.system import runtime
from rlrun.system.program import Program
from rlrun.system.trace_cache import cached_trace

T = TypeVar("T")

RUN_AXIS = "run"

DETERMINISTIC = {"xla_gpu_deterministic_ops": True, "xla_gpu_exclude_nondeterministic_ops": True}


@dataclasses.dataclass(frozen=True)
class RunBatch:
    """Runs along a leading axis. A single run has no such axis, so it pays nothing for this.

    Several runs are shared out among the devices. A single run on several devices is replicated
    between calls, and within a call `ops.sharding` splits its envs and batches.
    """

    count: int
    devices: tuple[Any, ...]
    deterministic: bool = False

    @staticmethod
    def on(
        count: int, devices: Sequence[Any], per_run: int = 1, deterministic: bool = False
    ) -> "RunBatch":
        return RunBatch(count, tuple(devices[: count if count > 1 else per_run]), deterministic)

    @property
    def on_cpu(self) -> bool:
        return runtime.is_cpu(self.devices[0])

    def replicate(self, tree: T) -> T:
        """Put one tree for all the runs on the devices."""
        placed: T = jax.device_put(tree, self._sharding(per_run=False))
        return placed

    def stack(self, runs: Sequence[T]) -> T:
        """Put one tree per run on the devices. The last run is repeated as padding."""
        if self.count == 1:
            return self.replicate(runs[0])
        padded = [*runs, *[runs[-1]] * (self._padded_count - self.count)]
        stacked = trees.each(lambda *leaves: _stack(leaves), *padded)
        placed: T = jax.device_put(stacked, self._sharding(per_run=True))
        return placed

    def stacked_shapes(self, shapes: T) -> T:
        """The shapes that `stack` gives for trees of these shapes."""
        axis = (self._padded_count,) * (self.count > 1)
        return trees.each(lambda x: jax.ShapeDtypeStruct(axis + x.shape, x.dtype), shapes)

    def split(self, stacked: T) -> list[T]:
        """One tree per run, on the host unless it is on a single device."""
        if self.count == 1:
            return [stacked if len(self.devices) == 1 else jax.device_get(stacked)]
        leaves, structure = jax.tree.flatten(jax.device_get(stacked))
        return [
            jax.tree.unflatten(structure, [leaf[run] for leaf in leaves])
            for run in range(self.count)
        ]

    def compile(
        self,
        function: Callable[..., Any],
        *arguments: Any,
        shared: int = 0,
        donate: tuple[int, ...] = (),
        digest: str | None = None,
    ) -> Program:
        """Map a function over the runs.

        Args:
            function: For one run.
            arguments: Those of the whole batch, or their shapes.
            shared: How many of the first arguments are the same for all runs.
            donate: The arguments whose memory the results may take over.
            digest: As for `cached_trace`.
        """

        def shapes(index: int) -> Any:
            place = self._sharding(per_run=index >= shared)
            return trees.each(
                lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=place), arguments[index]
            )

        jitted = self._jit(function, shared, donate, digest)
        return Program(jitted, *map(shapes, range(len(arguments))))

    @functools.cache  # noqa: B019 - the programs are meant to outlive their first run
    def _jit(
        self, function: Callable[..., Any], shared: int, donate: tuple[int, ...], digest: str | None
    ) -> Any:
        def mapped(*arguments: Any) -> Any:
            over_runs = jax.vmap(functools.partial(function, *arguments[:shared]))
            return over_runs(*arguments[shared:])

        def runs_sharded(*arguments: Any) -> Any:
            same, split = PartitionSpec(), PartitionSpec(RUN_AXIS)
            specs = (same,) * shared + (split,) * (len(arguments) - shared)
            return jax.shard_map(
                mapped, mesh=self._mesh(), in_specs=specs, out_specs=split, check_vma=False
            )(*arguments)

        def data_sharded(*arguments: Any) -> Any:
            with jax.sharding.use_abstract_mesh(self._mesh().abstract_mesh):
                return function(*arguments)

        options: dict[str, Any] = {"donate_argnums": donate}
        if self.deterministic:
            options["compiler_options"] = DETERMINISTIC
        if len(self.devices) > 1:
            program = runs_sharded if self.count > 1 else data_sharded
            return jax.jit(program, out_shardings=self._sharding(per_run=True), **options)
        on_one = mapped if self.count > 1 else function
        if self.on_cpu:
            on_one = cached_trace(on_one, (function, shared, self.count > 1), digest)
        return jax.jit(on_one, **options)

    @property
    def _padded_count(self) -> int:
        return self.count + -self.count % len(self.devices)

    def _sharding(self, per_run: bool) -> Any:
        if len(self.devices) == 1:
            return SingleDeviceSharding(self.devices[0])
        spec = PartitionSpec(RUN_AXIS) if per_run and self.count > 1 else PartitionSpec()
        return NamedSharding(self._mesh(), spec)

    def _mesh(self) -> Mesh:
        return Mesh(np.array(self.devices), (RUN_AXIS if self.count > 1 else DATA_AXIS,))


def _stack(leaves: Sequence[Any]) -> Any:
    return jax.numpy.stack(leaves) if trees.is_key(leaves[0]) else np.stack(leaves)
