"""A policy that needs no training: a user's function, or uniformly random legal actions."""

import copy
import inspect
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rlrun.config.schema import Config
from rlrun.core.errors import UsageError, user_code, warn_once
from rlrun.core.types import Obs
from rlrun.data.recording import encode_actions, stack
from rlrun.data.teams import without_idle_actions
from rlrun.envs.python.adapter import find_mask
from rlrun.envs.python.sync import SyncVectorEnv
from rlrun.envs.python.vector import Episode
from rlrun.loops.evaluation import Act, random_policy, without_carry
from rlrun.spaces.signature import AGENTS, ALIVE, Spaces
from rlrun.spaces.team import blank_in
from rlrun.system.importing import import_object

RANDOM = "random"


class FunctionRun(NamedTuple):
    """A named policy, and the config of the env to run it in. It stands in for a `LoadedRun`."""

    name: str
    config: Config
    spaces: Spaces
    step: int = 0
    """Of the run whose env it plays, if there is one."""

    def policy(self, envs: SyncVectorEnv, episode: Episode) -> Act:
        if self.name == RANDOM:
            return without_carry(random_policy(envs.spaces, [episode]))
        function, takes_mask = find_function(self.name)
        adapter, spaces = envs.adapters[0], envs.spaces

        def mask() -> Any:
            if spaces.masked:
                return find_mask(adapter.env, spaces, adapter.observation, adapter.info)
            return np.ones(sum(sizes), bool) if (sizes := spaces.action.sizes) else None

        def act(obs: Obs) -> Any:
            with user_code(self.name), envs.isolation:
                given = (adapter.observation, mask()) if takes_mask else (adapter.observation,)
                # Copies, since an env may hand out its own state.
                given = copy.deepcopy(given)
                action = _for_team(function, spaces, *given) if spaces.agents else function(*given)
            return self._encoded(action, obs, spaces)

        return without_carry(act)

    def _encoded(self, action: Any, obs: Obs, spaces: Spaces) -> Any:
        try:
            encoded = encode_actions(stack([action]), 1, spaces)
        except (ValueError, TypeError, KeyError, IndexError):
            encoded = None
        if encoded is None or not np.isfinite(encoded).all():
            space = spaces.unshaped().action
            raise UsageError(f"{self.name} returned {action!r}, which is no action of {space}.")
        if spaces.masked and not spaces.allows(
            obs.mask, without_idle_actions(spaces, obs, encoded)
        ):
            warn_once(f"{self.name} chose an action that the env's mask forbids.")
        return encoded


def _for_team(function: Callable[..., Any], spaces: Spaces, observation: Any, *masks: Any) -> Any:
    """The function gets and gives dicts of the agents that act."""
    acting = list(itertools.compress(spaces.agents, observation[ALIVE]))
    masks = tuple(each if spaces.masked else dict.fromkeys(acting) for each in masks)
    actions = function(
        *({name: each[name] for name in acting} for each in (observation[AGENTS], *masks))
    )
    return blank_in(spaces.unshaped().action) | {name: actions[name] for name in acting}


def find_function(name: str) -> tuple[Callable[..., Any], bool]:
    """The function, and whether it takes a mask."""
    if ":" not in name and "." not in name:
        raise UsageError(f"A policy is {RANDOM} or module:function, and '{name}' is neither.")
    module, colon, path = name.rpartition(":")
    first, *attributes = path.split(".") if colon else [path]  # As in `module:Class.method`.
    function = import_object(module + colon + first)
    for attribute in attributes:
        function = getattr(function, attribute, None)
    if isinstance(function, type) or not callable(function):
        raise UsageError(f"The policy {name} must be a function.")
    signature = inspect.signature(function)
    second = list(signature.parameters.values())[1:2]
    # A second argument with a default may be a setting of the rule's own.
    takes_mask = any(
        (each.default is each.empty or "mask" in each.name)
        and each.kind <= each.POSITIONAL_OR_KEYWORD
        for each in second
    )
    try:
        signature.bind(*[None] * (1 + takes_mask))
    except TypeError:
        raise UsageError(f"The policy {name} must take (obs) or (obs, mask).") from None
    return function, takes_mask
