"""A policy that needs no training: a user's function, or uniformly random legal actions."""

import contextlib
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
from rlrun.loops.evaluation import Act, random_actions, random_policy, without_carry
from rlrun.spaces.kinds import Choices, nest
from rlrun.spaces.leaves import AGENTS, ALIVE, Leaf
from rlrun.spaces.signature import Spaces
from rlrun.spaces.team import blank_in
from rlrun.system.importing import import_object
from rlrun.system.isolation import Isolation

RANDOM = "random"

Function = str | Callable[..., Any]
"""`random`, a name such as `module:function`, or a function that is passed from Python."""

MISFITS = (ValueError, TypeError, KeyError, IndexError)
"""What encoding raises for a value of another form than its space."""


class FunctionRun(NamedTuple):
    """A named policy, and the config of the env to run it in. It stands in for a `LoadedRun`."""

    function: Function
    config: Config
    spaces: Spaces
    step: int = 0
    """Of the run whose env it plays, if there is one."""

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", str(self.function))

    def policy(self, envs: SyncVectorEnv, episode: Episode) -> Act:
        if self.function == RANDOM:
            return without_carry(random_policy(envs.spaces, [episode]))
        return without_carry(self.in_env(envs, 0))

    def in_env(self, envs: SyncVectorEnv, env: int) -> Callable[[Obs], Any]:
        """From that env's observation, as a batch of one, to the function's action."""
        function, takes_mask = find_function(self.function)
        adapter, spaces = envs.adapters[env], envs.spaces

        def mask() -> Any:
            if spaces.masked:
                return find_mask(adapter.env, spaces, adapter.observation, adapter.info)
            return _all_legal(spaces)

        def act(obs: Obs) -> Any:
            with user_code(self.name), envs.isolation:
                given = (adapter.observation, mask()) if takes_mask else (adapter.observation,)
                # Copies, since an env may hand out its own state.
                given = copy.deepcopy(given)
                action = _for_team(function, spaces, *given) if spaces.agents else function(*given)
            return self._encoded(action, obs, spaces)

        return act

    def actions_on(self, obs: Obs) -> Any:
        """`[row, dim]` for logged observations. NaN stands for an action that the space lacks."""
        spaces = self.spaces
        if self.function == RANDOM:
            return random_actions(spaces, obs, np.random.default_rng(self.config.seed))
        (function, takes_mask), actions = find_function(self.function), []
        arrays = {
            leaf.path: _as_given(leaf, spaces.array(obs.value, leaf)) for leaf in spaces.leaves
        }
        with user_code(self.name), Isolation():
            for row in range(obs.count):
                given = [nest(spaces.obs, lambda path, _, row=row: arrays[path][row])]  # type: ignore[misc]
                if takes_mask:
                    given += [
                        obs.mask[row][spaces.choices] if spaces.masked else _all_legal(spaces)
                    ]
                actions.append(function(*given))
        with contextlib.suppress(UsageError, *MISFITS):
            return encode_actions(stack(actions), len(actions), spaces)
        return np.array([self._encoded_or_nan(action) for action in actions])

    def _encoded_or_nan(self, action: Any) -> Any:
        """Logs may know only some of the env's choices."""
        try:
            self.spaces.action.encode(stack([action]))
        except MISFITS:
            raise self._no_action(action) from None
        try:
            return encode_actions(stack([action]), 1, self.spaces)[0]
        except UsageError:
            return np.full(self.spaces.action_dims, np.nan)

    def _no_action(self, action: Any) -> UsageError:
        space = self.spaces.unshaped().action
        return UsageError(f"{self.name} returned {action!r}, which is no action of {space}.")

    def _encoded(self, action: Any, obs: Obs, spaces: Spaces) -> Any:
        try:
            encoded = encode_actions(stack([action]), 1, spaces)
        except MISFITS:
            encoded = None
        if encoded is None or not np.isfinite(encoded).all():
            raise self._no_action(action)
        taken = without_idle_actions(spaces, obs, encoded)
        if (spaces.masked or spaces.picked) and not spaces.allows(spaces.legal(obs), taken):
            warn_once(f"{self.name} chose an action that the env's mask forbids.")
        return encoded


def _all_legal(spaces: Spaces) -> Any:
    return np.ones(sum(sizes), bool) if (sizes := spaces.action.sizes) else None


def _as_given(leaf: Leaf, stored: Any) -> Any:
    space = leaf.space
    return space.decode(stored) if isinstance(space, Choices) else stored.astype(space.dtype)


def _for_team(function: Callable[..., Any], spaces: Spaces, observation: Any, *masks: Any) -> Any:
    """The function gets and gives dicts of the agents that act."""
    acting = list(itertools.compress(spaces.agents, observation[ALIVE]))
    masks = tuple(each if spaces.masked else dict.fromkeys(acting) for each in masks)
    actions = function(
        *({name: each[name] for name in acting} for each in (observation[AGENTS], *masks))
    )
    return blank_in(spaces.unshaped().action) | {name: actions[name] for name in acting}


def _import_function(name: str) -> Any:
    if ":" not in name and "." not in name:
        raise UsageError(f"A policy is {RANDOM} or module:function, and '{name}' is neither.")
    module, colon, path = name.rpartition(":")
    first, *attributes = path.split(".") if colon else [path]  # As in `module:Class.method`.
    function = import_object(module + colon + first)
    for attribute in attributes:
        function = getattr(function, attribute, None)
    return function


def find_function(name: Any) -> tuple[Callable[..., Any], bool]:
    """The function, and whether it takes a mask."""
    function = _import_function(name) if isinstance(name, str) else name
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
