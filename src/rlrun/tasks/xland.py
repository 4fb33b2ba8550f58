"""Any env of XLand-MiniGrid (Nikulin et al. 2024), the MiniGrid tasks among them."""

import dataclasses
import functools
import math
from typing import Any

import jax

from rlrun.core.component import component
from rlrun.core.errors import UsageError, unknown_name
from rlrun.core.types import Key, Outcome, PyTree
from rlrun.spaces.kinds import Choices
from rlrun.spaces.signature import Spaces
from rlrun.system.importing import import_module
from rlrun.tasks.options import Options, frozen


def xland_env(id: str, benchmark: str | None = None, ruleset: int = 0, **kwargs: Any) -> "XLandEnv":
    """Make the env.

    Args:
        id: Its registered name.
        benchmark: For an XLand env, the set of tasks, which XLand-MiniGrid downloads once.
        ruleset: The index of the task within that set.
        kwargs: Fields of the env's params, such as `view_size`.
    """
    return XLandEnv(id, benchmark, ruleset, frozen(kwargs))


@component
class XLandEnv:
    """The bare env, without the wrappers that reset it and hide its last observation."""

    id: str
    benchmark: str | None
    ruleset: int
    options: Options

    max_episode_steps = None  # It keeps its own time limit.
    runs_other_code = True

    @property
    def spaces(self) -> Spaces:
        env, params = _make(self)
        constants, shape = import_module("xminigrid.core.constants"), env.observation_shape(params)
        # A cell is a kind of tile and a colour. These are categories, so they are one-hot encoded.
        sizes = (constants.NUM_TILES, constants.NUM_COLORS) * math.prod(shape[:2])
        return Spaces(
            Choices(sizes, (0,) * len(sizes), shape, "uint8"), Choices.of(env.num_actions(params))
        )

    def reset(self, key: Key) -> tuple[PyTree, PyTree]:
        env, params = _make(self)
        timestep = env.reset(params, key)
        return timestep, timestep.observation

    def step(self, state: PyTree, action: PyTree, key: Key) -> tuple[PyTree, Outcome]:
        env, params = _make(self)
        timestep = env.step(params, state, action)
        terminated = timestep.discount == 0
        truncated = timestep.last() & ~terminated
        return timestep, Outcome(timestep.observation, timestep.reward, terminated, truncated)

    def render(self, state: PyTree) -> Any:
        env, params = _make(self)
        return env.render(params, state)


@functools.cache
def _make(spec: XLandEnv) -> tuple[Any, Any]:
    # Evaluated eagerly, so that the cached env holds no tracer of the first caller's.
    with jax.ensure_compile_time_eval():
        xminigrid = import_module("xminigrid")
        if spec.id not in (known := xminigrid.registered_environments()):
            raise unknown_name("XLand-MiniGrid env", spec.id, known)
        env, params = xminigrid.make(spec.id)
        fields = {field.name for field in dataclasses.fields(params)}
        for name, _ in spec.options:
            if name not in fields:
                raise unknown_name("argument in env.kwargs", name, [*fields, "benchmark"])
        if ("ruleset" in fields) != (spec.benchmark is not None):
            raise UsageError(
                "An XLand env takes its goal from a benchmark, as in "
                "+env.kwargs.benchmark=trivial-1m. A MiniGrid env takes none."
            )
        if spec.benchmark is not None:
            params = params.replace(ruleset=_ruleset(xminigrid, spec.benchmark, spec.ruleset))
        return env, params.replace(**dict(spec.options))


def _ruleset(xminigrid: Any, name: str, index: int) -> Any:
    if name not in (known := xminigrid.registered_benchmarks()):
        raise unknown_name("XLand benchmark", name, known)
    benchmark = xminigrid.load_benchmark(name)
    if index not in range(count := benchmark.num_rulesets()):
        raise UsageError(f"env.kwargs.ruleset must be from 0 to {count - 1:,}, not {index!r}.")
    return benchmark.get_ruleset(index)
