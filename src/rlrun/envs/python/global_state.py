"""The global state of a PettingZoo env, which need not declare a `state_space`."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from rlrun.core.errors import UsageError, warn_once


def state_of(env: Any) -> Any:
    """None if the env has no `state()`."""
    try:
        return env.state()
    except NotImplementedError:
        return None
    except AttributeError as error:
        # PettingZoo's own `state` reads `metadata` for its message, and an env need not have that.
        if error.name != "metadata":
            raise
        return None


def space_of(states: list[Any]) -> Any:
    """The space of some examples. A dict has the keys of them all, as agents may come and go."""
    if isinstance(states[0], Mapping):
        keys = dict.fromkeys(key for state in states for key in state)
        parts = [(key, space_of([state[key] for state in states if key in state])) for key in keys]
        return gym.spaces.Dict(parts)
    if _is_mixed(states[0]):
        return gym.spaces.Tuple([space_of(list(part)) for part in zip(*states, strict=False)])
    space = gym.spaces.Box(-np.inf, np.inf, _numbers(states[0]).shape)
    for state in states:
        fitted(space, state)  # It raises for another shape.
    return space


def fitted(space: Any, state: Any) -> Any:
    """`state` in the form of a space from `space_of`, with zeros for a part that is missing."""
    if isinstance(space, gym.spaces.Dict):
        given = state or {}
        if given.keys() - space.keys():
            warn_once("The env's state() has gained keys, which are left out. Declare state_space.")
        return {key: fitted(part, given.get(key)) for key, part in space.items()}
    if isinstance(space, gym.spaces.Tuple):
        parts = dict(enumerate(state or ()))
        return tuple(fitted(part, parts.get(index)) for index, part in enumerate(space))
    array = np.zeros(space.shape) if state is None else _numbers(state)
    if array.shape != space.shape:
        raise UsageError(
            f"The env's state() gave the shape {list(array.shape)} after {list(space.shape)}. "
            "Give it one shape, and declare that as state_space."
        )
    return array


def _is_mixed(state: Any) -> bool:
    """Whether it is a sequence that is no array."""
    if not isinstance(state, tuple | list):
        return False
    if any(isinstance(part, Mapping) or _is_mixed(part) for part in state):
        return True
    return len({np.shape(part) for part in state}) > 1


def _numbers(state: Any) -> Any:
    if (array := np.asarray(state)).dtype.kind not in "biuf":
        raise UsageError(
            f"The env's state() holds {state!r}, which is not made of numbers. Leave that out, or "
            "declare a state_space without it."
        )
    return array
