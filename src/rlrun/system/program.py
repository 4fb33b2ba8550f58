"""Programs that compile in the background, while the next one is traced or the run trains.

JAX finds a compiled program by its trace, and tracing takes longer than a short run trains. So on
a CPU rlrun keeps the program under a key that needs no tracing.
"""

import functools
import gc
import hashlib
import os
import uuid
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental import serialize_executable
from jaxlib.xla_client import get_topology_for_devices

from rlrun.system import cache
from rlrun.system.machine import usable_cores

MAPS = Path("/proc/self/maps")
MAX_MAPS = 8000
"""Each compiled kernel takes a few memory maps, and Linux allows a process 65,530 by default."""


class Program:
    """A jitted function, compiled for arguments of certain shapes.

    Attributes:
        results: The shapes of its results.
    """

    def __init__(self, results: Any, compiled: Future[Any]) -> None:
        self.results, self.compiled = results, compiled

    def __call__(self, *arguments: Any) -> Any:
        return self.compiled.result()(*arguments)

    def wait(self) -> None:
        self.compiled.result()


def cpu_options(runs_once: bool) -> dict[str, Any]:
    """XLA's options that shorten compiling, except those that `XLA_FLAGS` sets."""
    # The products run in a library, and the rest gains nothing from a higher level.
    options: dict[str, Any] = {"xla_backend_optimization_level": 1}
    if runs_once and jax.__version_info__ < (0, 11):  # The older emitters, until they were dropped.
        options["xla_cpu_use_fusion_emitters"] = False
    return {name: x for name, x in options.items() if name not in os.environ.get("XLA_FLAGS", "")}


def compile_jitted(jitted: Any, shapes: tuple[Any, ...]) -> Program:
    """Trace it, and compile it or find it in JAX's cache."""
    cache.trim()
    with jax.disable_jit(False):
        lowered = jitted.lower(*shapes)
    is_eager = jax.config.values["jax_disable_jit"]
    return Program(
        _results(lowered), _in_background((lambda: jitted) if is_eager else lowered.compile)
    )


def load_or_compile(
    function: Callable[..., Any], options: dict[str, Any], shapes: tuple[Any, ...], key: str
) -> Program:
    """`jax.jit(function, **options)` for one CPU. `key` is its `cache.key_of`."""
    (device,) = jax.tree.leaves(shapes)[0].sharding.device_set
    # The topology tells the CPU's instructions.
    machine = (get_topology_for_devices([device]).fingerprint(), device.id)
    compiler = repr((machine, options, os.environ.get("XLA_FLAGS")))
    key = _hash(key + compiler)
    if (known := cache.read(key)) and (program := _load(known[0], known[1], shapes, device)):
        return program

    # What JAX loads from its own cache cannot be serialised again. A new name is not found there.
    def renamed(*arguments: Any) -> Any:
        return function(*arguments)

    renamed.__name__ = f"program_{uuid.uuid4().hex}"
    lowered = jax.jit(renamed, keep_unused=True, **options).lower(*shapes)
    # Many configs lower to the same code, as when they differ only in how they learn.
    code_key = _hash(lowered.as_text().replace(renamed.__name__, "") + compiler + cache.VERSIONS)
    results = _results(lowered)
    cache.trim()
    cache.write(key, (code_key, results))

    def compile_and_keep() -> Any:
        compiled = lowered.compile()
        cache.write(code_key, serialize_executable.serialize(compiled)[0])
        return compiled

    return _load(code_key, results, shapes, device) or Program(
        results, _in_background(compile_and_keep)
    )


def unload_if_crowded() -> None:
    """Call between runs. JAX keeps all that it compiles, and crashes when it can map no more."""
    if MAPS.exists() and MAPS.read_bytes().count(b"\n") > MAX_MAPS:
        _deserialize.cache_clear()
        jax.clear_caches()
        gc.collect()


def _load(code_key: str, results: Any, shapes: tuple[Any, ...], device: Any) -> Program | None:
    if (code := cache.read(code_key)) is None:
        return None
    structures = jax.tree.structure((shapes, {})), jax.tree.structure(results)
    compiled = _in_background(lambda: _deserialize(code, *structures, device))
    if b"lapack_" in code:
        _prepare_lapack()
    return Program(results, compiled)


@functools.lru_cache(maxsize=16)  # A sweep's batches use the same programs one after another.
def _deserialize(code: bytes, arguments: Any, results: Any, device: Any) -> Any:
    return serialize_executable.deserialize_and_load(
        code, arguments, results, device.client, [device]
    )


@functools.cache
def _prepare_lapack() -> None:
    """JAX loads these kernels when it lowers a call to one, which a kept program skips."""
    jax.jit(jax.lax.linalg.cholesky).lower(np.eye(1, dtype=np.float32))


def _in_background(work: Callable[[], Any]) -> Future[Any]:
    """Unlike tracing, compiling and loading release the GIL."""
    return _compiler().submit(work)


@functools.cache
def _compiler() -> ThreadPoolExecutor:
    """One program keeps several cores busy, so on few they go in turn, as they are needed."""
    return ThreadPoolExecutor(max(usable_cores() // 4, 1))


def _results(lowered: Any) -> Any:
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), lowered.out_info)


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
