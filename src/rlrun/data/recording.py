"""One recorded episode, and its transitions in the agent's form."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from rlrun.core import trees
from rlrun.core.errors import UsageError
from rlrun.core.info import duration_in
from rlrun.core.types import Obs, Transition
from rlrun.data import teams
from rlrun.spaces.kinds import Choices, Parts
from rlrun.spaces.leaves import Leaf
from rlrun.spaces.signature import Spaces


class Recording(NamedTuple):
    """One episode in the env's own form. It has one observation and one mask more than steps."""

    observations: Any
    actions: Any
    rewards: Any
    terminations: Any
    truncations: Any
    masks: Any = None
    seed: int | None = None
    agents: Any = None
    """For a team, `[step, field, agent]`: each one's reward, `terminated` and `truncated`."""
    infos: Sequence[dict[Any, float]] = ()
    """The numbers in each step's `info`."""

    def transitions(self, spaces: Spaces) -> Transition:
        """Raises `UsageError` for what does not fit the spaces, or the episode's own length."""
        steps, observations = len(self.rewards), spaces.padded(self.observations)

        def observed(leaf: Leaf) -> Any:
            array = _shaped(leaf.pick(observations), steps + 1, leaf.space.shape, "observations")
            # Nothing bootstraps from a terminal observation, so any value will do there.
            if np.ravel(self.terminations)[-1] and not _is_sound(leaf, array[-1]):
                array = np.concatenate([array[:-1], array[-2:-1]])
            leaf.check_form(array.shape[1:], _as_integers(array).dtype)
            return leaf.encode(array)

        value = spaces.build(observed)
        mask = self._masks(spaces, steps) if spaces.masked else None
        obs, next_obs = (
            trees.each(lambda x, part=part: x[part], Obs(value, mask))
            for part in (np.s_[:-1], np.s_[1:])
        )
        action = teams.without_idle_actions(
            spaces, obs, encode_actions(self.actions, steps, spaces)
        )
        if (spaces.masked or spaces.picked) and not spaces.allows(spaces.legal(obs), action):
            raise UsageError("It holds an action that its own mask forbids.")
        reward, terminated, truncated = (
            _shaped(getattr(self, name), steps, (), name)
            for name in ("rewards", "terminations", "truncations")
        )
        # A recording may stop in mid-episode, and no window may run on into the next one.
        truncated = truncated.astype(bool) | (np.arange(steps) == steps - 1)
        flags = reward.astype(np.float32), terminated.astype(bool), truncated
        agents = self.agents
        if agents is not None:
            agents = _shaped(agents, steps, (3, len(spaces.agents)), "agents' outcomes")
        if not all(np.isfinite(x).all() for x in jax.tree.leaves((value, action, flags, agents))):
            raise UsageError("It holds a NaN or an infinity.")
        duration = self.durations(spaces.duration) if spaces.duration else None
        transitions = Transition(obs, action, None, next_obs, *flags, duration=duration)
        return teams.with_agent_outcomes(spaces, transitions, agents)

    def durations(self, key: str) -> Any:
        ends = np.ravel(self.terminations)
        infos = self.infos or [{}] * len(ends)
        times = (duration_in(info, key, end) for info, end in zip(infos, ends, strict=True))
        return np.fromiter(times, np.float32)

    def _masks(self, spaces: Spaces, steps: int) -> Any:
        """Where no mask was recorded, every choice counts as legal."""
        masks = np.tile(spaces.choices, (steps + 1, 1, 1))
        recorded = spaces.mask_within(self.observations)
        if (recorded := self.masks if recorded is None else recorded) is not None:
            recorded = spaces.never_empty(spaces.encode_mask(recorded))
            if recorded.shape != masks.shape:
                # With one for each step, they may be those before it or those after it.
                raise UsageError(f"It needs {steps + 1} action masks, one for each observation.")
            masks[:] = recorded
        return masks


def _shaped(values: Any, count: int, shape: tuple[int, ...], name: str) -> Any:
    array = np.asarray(values)
    if array.shape[:1] != (count,) or array.size != count * math.prod(shape):
        raise UsageError(f"Its {name} have the shape {list(array.shape)}, not {[count, *shape]}.")
    if array.dtype.kind not in "biuf":
        raise UsageError(f"Its {name} are not numbers.")
    return array.reshape(count, *shape)


def _is_sound(leaf: Leaf, observation: Any) -> bool:
    return bool(np.isfinite(observation).all()) and not np.any(leaf.outside(observation, np))


def _as_integers(array: Any) -> Any:
    """Whole numbers count as integers, however they were stored."""
    is_whole = array.dtype.kind == "f" and np.isfinite(array).all() and not (array % 1).any()
    return array.astype(np.int64) if is_whole else array


def encode_actions(actions: Any, steps: int, spaces: Spaces) -> Any:
    declared = spaces.unshaped().action

    def checked(space: Any, values: Any) -> Any:
        if isinstance(space, Parts):
            return {key: checked(part, values[key]) for key, part in space.items()}
        array = _shaped(values, steps, space.shape, "actions")
        if isinstance(space, Choices):
            outside = Leaf((), space).outside(array, np)
            if outside.any() or _as_integers(array).dtype.kind == "f":
                raise UsageError(f"It holds an action that is not in {space}.")
        return array

    return spaces.action.encode(checked(declared, actions))


def stack(steps: list[Any]) -> Any:
    """Values of one space, as one value whose arrays have a leading time axis."""
    first = steps[0]
    if isinstance(first, dict):  # In the space's own order, which JAX would sort.
        return {key: stack([step[key] for step in steps]) for key in first}
    if isinstance(first, tuple):
        return tuple(stack(list(part)) for part in zip(*steps, strict=True))
    return np.stack(steps)
