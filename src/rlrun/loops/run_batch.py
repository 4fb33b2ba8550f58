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
from rlrun.system import cache, runtime
from rlrun.system.program import Program, compile_jitted, cpu_options, load_or_compile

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
        runs_once: bool = False,
    ) -> Program:
        """Map a function over the runs.

        Args:
            function: For one run.
            arguments: Those of the whole batch, or their shapes.
            shared: How many of the first arguments are the same for all runs.
            donate: The arguments whose memory the results may take over.
            digest: The `cache.digest_of` all of a user's code in the arguments, if it is known.
            runs_once: Compiling quickly matters more than running quickly.
        """

        def shapes(index: int) -> Any:
            place = self._sharding(per_run=index >= shared)
            return trees.each(
                lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=place), arguments[index]
            )

        all_shapes = tuple(map(shapes, range(len(arguments))))
        is_kept = (
            self.on_cpu and len(self.devices) == 1 and not jax.config.values["jax_disable_jit"]
        )
        name = (function, shared, self.count > 1)
        if is_kept and (key := cache.key_of(name, *all_shapes, digest=digest)):
            mapped = self._mapped(function, shared)
            return load_or_compile(mapped, self._options(donate, runs_once), all_shapes, key)
        return compile_jitted(self._jit(function, shared, donate, runs_once, digest), all_shapes)

    @functools.cache  # noqa: B019 - the programs are meant to outlive their first run
    def _jit(
        self,
        function: Callable[..., Any],
        shared: int,
        donate: tuple[int, ...],
        runs_once: bool,
        digest: str | None,
    ) -> Any:
        """With another `digest` the function is traced anew."""
        mapped, options = self._mapped(function, shared), self._options(donate, runs_once)

        def runs_sharded(*arguments: Any) -> Any:
            same, split = PartitionSpec(), PartitionSpec(RUN_AXIS)
            specs = (same,) * shared + (split,) * (len(arguments) - shared)
            return jax.shard_map(
                mapped, mesh=self._mesh(), in_specs=specs, out_specs=split, check_vma=False
            )(*arguments)

        def data_sharded(*arguments: Any) -> Any:
            with jax.sharding.use_abstract_mesh(self._mesh().abstract_mesh):
                return function(*arguments)

        if len(self.devices) == 1:
            return jax.jit(mapped, **options)
        program = runs_sharded if self.count > 1 else data_sharded
        return jax.jit(program, out_shardings=self._sharding(per_run=True), **options)

    def _mapped(self, function: Callable[..., Any], shared: int) -> Callable[..., Any]:
        @functools.wraps(function)
        def mapped(*arguments: Any) -> Any:
            for_one = functools.partial(function, *arguments[:shared])
            return (jax.vmap(for_one) if self.count > 1 else for_one)(*arguments[shared:])

        return mapped

    def _options(self, donate: tuple[int, ...], runs_once: bool) -> dict[str, Any]:
        options = DETERMINISTIC if self.deterministic else {}
        options = options | cpu_options(runs_once) if self.on_cpu else options
        return {"donate_argnums": donate, "compiler_options": options}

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
