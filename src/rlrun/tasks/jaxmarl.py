"""The envs of JaxMARL (Rutherford et al. 2024), and SMAX against its scripted enemy."""

import functools
import io
import sys
from typing import Any, cast
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from rlrun.core.component import component
from rlrun.core.errors import UsageError, unknown_name
from rlrun.core.types import Key, Outcome, PyTree
from rlrun.spaces.kinds import Box, Choices, Continuous
from rlrun.spaces.signature import Spaces
from rlrun.system.importing import import_module
from rlrun.tasks.options import Options, frozen

SMAX = "HeuristicEnemySMAX"
TURN_BASED = ("hanabi",)
MABRAX = ("ant_4x2", "halfcheetah_6x1", "hopper_3x1", "humanoid_9|8", "walker2d_2x3")
WORLD_STATE = "world_state"
ALLY_COLOUR, ENEMY_COLOUR = (50, 110, 220), (200, 60, 50)


def jaxmarl_env(id: str, **kwargs: Any) -> "JaxMarlEnv":
    """Each of `kwargs` is an argument of the env's class."""
    if id in TURN_BASED:
        raise UsageError(f"{id} is turn-based, and rlrun needs an env whose agents act at once.")
    return (Smax if id == SMAX else JaxMarlEnv)(id, frozen(kwargs))


def smax_env(id: str, **kwargs: Any) -> "Smax":
    """`id` names a map, such as `3m`."""
    return Smax(SMAX, frozen({"map_name": id, **kwargs}))


@component
class JaxMarlEnv:
    id: str
    options: Options

    max_episode_steps = None  # JaxMARL keeps its own time limit.
    runs_other_code = True  # So its traces are not cached.

    @property
    def env(self) -> Any:
        return _make(self.id, self.options)

    @property
    def spaces(self) -> Spaces:
        return _spaces(self)

    def reset(self, key: Key) -> tuple[PyTree, PyTree]:
        observations, state = self.env.reset(key)
        return _strongly_typed(state), observations

    def step(self, state: PyTree, actions: PyTree, key: Key) -> tuple[PyTree, Outcome]:
        # Not JaxMARL's `step`, which resets by itself and would hide the last observation.
        observations, after, rewards, dones, info = self.env.step_env(key, state, actions)
        after = jax.tree.map(lambda new, old: jnp.asarray(new, old.dtype), after, state)
        # It has one flag for both ends of an episode.
        truncated = dones["__all__"] & self.is_out_of_time(state, actions, after)
        terminated = dones["__all__"] & ~truncated
        return after, Outcome(
            observations, rewards, terminated, truncated, info=self.info(after, info)
        )

    def action_mask(self, state: PyTree) -> PyTree:
        return self.env.get_avail_actions(state)

    def is_out_of_time(self, before: PyTree, actions: PyTree, after: PyTree) -> Any:
        """Whether nothing but the clock has ended an episode that this step ends."""
        env = self.env
        if "SMAX" in self.id:
            allies, enemies = self._are_standing(after)
            return allies & enemies
        if hasattr(env, "num_outer_steps"):  # The coin game and STORM have no other end.
            return jnp.bool(True)
        if self.id in MABRAX:
            return after.info["truncation"] > 0
        out_of_time = after.step >= env.max_steps
        if self.id == "switch_riddle":
            in_room = jnp.stack([actions[name] for name in env.agents])[before.agent_in_room]
            return out_of_time & (in_room != env.game_actions["TELL"])
        if self.id == "jaxnav":
            return out_of_time & ~(after.term | after.move_term | after.goal_reached).all()
        return out_of_time

    def info(self, state: PyTree, given: dict[str, Any]) -> dict[str, Any]:
        return given

    def _are_standing(self, state: PyTree) -> tuple[Array, Array]:
        """In SMAX, whether any ally lives, and whether any enemy does."""
        units = state if self.id == "SMAX" else state.state
        allies, enemies = jnp.split(units.unit_alive, [self.env.num_allies])
        return allies.any(), enemies.any()


@component
class Smax(JaxMarlEnv):
    """A dead unit stays in the episode and shares the team's reward, but no longer acts."""

    def alive(self, state: PyTree) -> dict[str, Array]:
        return dict(zip(self.env.agents, state.state.unit_alive, strict=False))

    def global_state(self, state: PyTree) -> Array:
        return cast(Array, self.env.get_world_state(state))

    def info(self, state: PyTree, given: dict[str, Any]) -> dict[str, Any]:
        allies, enemies = self._are_standing(state)
        return {"is_success": allies & ~enemies}

    def render(self, state: PyTree) -> NDArray[Any]:
        """Each unit as a disc that shrinks with its health."""
        units, env, zoom = state.state, self.env, 10
        picture = np.full((zoom * env.map_height, zoom * env.map_width, 3), 235)
        places = np.indices(picture.shape[:2])[::-1].transpose(1, 2, 0) / zoom
        health = units.unit_health / np.asarray(env.unit_type_health)[units.unit_types]
        for unit in np.flatnonzero(units.unit_alive):
            distance = np.linalg.norm(places - units.unit_positions[unit], axis=-1)
            colour = ENEMY_COLOUR if units.unit_teams[unit] else ALLY_COLOUR
            picture[distance < 0.2 + 0.4 * health[unit]] = colour
        return picture


@functools.cache
def _spaces(team: JaxMarlEnv) -> Spaces:
    # From a reset, because some of its envs declare a shape that they do not return.
    state, observations = jax.eval_shape(lambda: team.reset(jax.random.key(0)))
    if not isinstance(observations, dict) or not set(team.env.agents) <= observations.keys():
        raise UsageError(f"{team.id} does not give an observation for each of its agents by name.")
    actions = {name: _action_space(team.env.action_space(name)) for name in team.env.agents}
    try:
        masked = jax.eval_shape(team.action_mask, state) is not None
    except NotImplementedError:
        masked = False
    members = {
        name: Spaces(Box(observations[name].shape), action, masked and bool(action.sizes))
        for name, action in actions.items()
    }
    has_state = isinstance(team, Smax)
    return Spaces.of_team(members, Box(observations[WORLD_STATE].shape) if has_state else None)


def _action_space(space: Any) -> Choices | Continuous:
    if hasattr(space, "n"):
        return Choices.of(int(space.n))
    if hasattr(space, "num_categories"):
        return Choices.of(tuple(np.asarray(space.num_categories).tolist()))
    shape = tuple(space.shape)
    low, high = (tuple(np.broadcast_to(b, shape).ravel().tolist()) for b in (space.low, space.high))
    return Continuous(low, high, shape)


def _strongly_typed(state: PyTree) -> PyTree:
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.asarray(leaf).dtype), state)


@functools.cache
def _make(env_id: str, options: Options) -> Any:
    quiet = io.StringIO()
    # Evaluated eagerly, so that the cached env holds no tracer of the first caller's.
    with jax.ensure_compile_time_eval():
        # Importing it resets both streams to the process's own and prints, which spoils --json.
        with mock.patch.multiple(sys, stdout=quiet, __stdout__=quiet, stderr=sys.stderr):
            jaxmarl = import_module("jaxmarl")
        if env_id not in jaxmarl.registered_envs:
            raise unknown_name("JaxMARL env", env_id, jaxmarl.registered_envs)
        kwargs = dict(options)
        if env_id in MABRAX:  # Brax's own reset would hide the last observation.
            kwargs["auto_reset"] = False
        if (name := kwargs.pop("map_name", None)) is not None:
            maps = import_module("jaxmarl.environments.smax.smax_env").MAP_NAME_TO_SCENARIO
            if name not in maps:
                raise unknown_name("SMAX map", name, maps)
            kwargs["scenario"] = maps[name]
        try:
            return jaxmarl.make(env_id, **kwargs)
        except TypeError as error:
            raise UsageError(f"In env.kwargs: {error}.") from None
