"""Running a compiled loop that calls Python envs, to train or to evaluate."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from rlrun.core.errors import RunError
from rlrun.envs.python.manager import PythonEnv
from rlrun.envs.python.vector import VectorEnv
from rlrun.loops.records import as_bytes
from rlrun.loops.run_batch import RunBatch
from rlrun.system import callback


def is_possible(env: PythonEnv, batch: RunBatch) -> bool:
    on_one_cpu = batch.on_cpu and len(batch.devices) == 1
    is_compiled = not jax.config.values["jax_disable_jit"]
    return env.in_loop and on_one_cpu and is_compiled and callback.register()


def serve(
    envs: VectorEnv, program: Callable[[np.int32], Any], host: callback.Host
) -> tuple[Any, BaseException | None]:
    """As `callback.serve`, where each reply is the envs' records."""
    with envs.isolation:  # Once, so that it costs nothing at each step.
        results, error = callback.serve(program, host, as_bytes(envs.records))
    if isinstance(error, RunError) and "no_execution" in str(error):
        advice = "The env called JAX from within the compiled loop. Set env.in_loop=false."
        return results, RunError(advice, error.trace)
    return results, error
