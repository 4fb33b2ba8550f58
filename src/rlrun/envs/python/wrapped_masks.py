"""Whether an env's action mask is still true outside its wrappers.

A wrapper can hide the mask, change or delay it with the rest of the observation, or give the env
another action than the one that the mask allowed.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from unittest import mock

import gymnasium as gym
import numpy as np

from rlrun.core.errors import UsageError
from rlrun.envs.python.factory import Env, agents_layers, layers_of
from rlrun.spaces.signature import MASK_KEY, Spaces

REPEAT_ACTIONS = ("StickyAction", "RepeatAction", "MaxAndSkipObservation")
"""Gymnasium's wrappers that take an action again, where the mask may forbid it by then."""
TRIED_CHOICES = 16

GIVE_IT_IN_INFO = f"Drop the wrapper, or give the mask in info['{MASK_KEY}'] instead"


class MaskWatch:
    """Compares the masks that an env and each of its wrappers give. Depth 0 is the outermost."""

    def __init__(self, env: Env, spaces: Spaces) -> None:
        self.layers, self.spaces = layers_of(env), spaces
        self.latest: list[Any] = [None] * len(self.layers)
        self.changed, self.widened = set[int](), set[int]()
        """The depths whose mask was not the one from within, and allowed more than that."""
        self.has_forbidden = False

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        with contextlib.ExitStack() as patches:
            for depth, layer in enumerate(self.layers if self.spaces.masked else ()):
                for name in ("reset", "step"):
                    watched = functools.partial(self._watched, depth, getattr(layer, name))
                    patches.enter_context(mock.patch.object(layer, name, watched))
            yield

    def refusals(self) -> list[str]:
        return [
            f"The wrapper {type(layer).__name__} {fault}, so forbidden actions would "
            f"be played. {advice}. To train without the mask, set env.masks=false."
            for layer, fault, advice in self._faults()
        ]

    def _faults(self) -> Iterator[tuple[Env, str, str]]:
        for layer in agents_layers(self.layers[0]) if self.spaces.masked else ():
            if isinstance(layer, gym.ActionWrapper) and not isinstance(
                layer.env.action_space, gym.spaces.Box
            ):
                yield layer, "may change an agent's actions but not their mask", "Drop the wrapper"
        remapper = self._remapper() if self.spaces.masked else None
        for depth, layer in enumerate(self.layers[:-1]):
            was_observed = _observes_mask(self.layers[depth + 1])
            if not self.spaces.masked:
                if was_observed and not _observes_mask(layer):
                    yield layer, f"hides the observation's {MASK_KEY}", GIVE_IT_IN_INFO
            elif _is_stock(layer) and type(layer).__name__ in REPEAT_ACTIONS:
                yield layer, "repeats actions whatever the next mask is", "Drop the wrapper"
            elif depth == remapper and not self._may_remake_mask(depth):
                yield layer, "changes actions but not their mask", "Let it change the mask too"
            elif was_observed and _observes_mask(self.layers[0]) and remapper is None:
                only_observes = _is_stock(layer) or isinstance(layer, gym.ObservationWrapper)
                is_late = isinstance(layer, gym.wrappers.DelayObservation) and layer.delay
                if is_late or (only_observes and depth in self.widened):
                    yield layer, f"changes the observation's {MASK_KEY}", GIVE_IT_IN_INFO

    def _watched(self, depth: int, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        result = method(*args, **kwargs)
        mask = self.latest[depth] = self._mask_in(result)
        inner: Any = self.latest[depth + 1] if depth + 1 < len(self.layers) else None
        if mask is not None and not np.array_equal(mask, inner):
            self.changed.add(depth)
            if inner is not None and (mask.shape != inner.shape or (mask & ~inner).any()):
                self.widened.add(depth)
        self.has_forbidden |= mask is not None and not np.array_equal(mask, self.spaces.choices)
        return result

    def _mask_in(self, result: Any) -> Any:
        """From the observation or the info of a reset or a step. Empty if it does not fit."""
        for part in (result[0], result[-1]) if isinstance(result, tuple) and result else ():
            if isinstance(part, Mapping) and MASK_KEY in part:
                try:
                    return self.spaces.encode_mask(part[MASK_KEY])
                except UsageError:
                    return np.zeros(0, bool)
        return None

    def _remapper(self) -> int | None:
        """The outermost action wrapper that turns a legal choice into another."""
        spaces, mask = self.spaces, self.latest[0]
        legal = mask if np.shape(mask) == spaces.choices.shape else spaces.choices
        for dim, choice in np.argwhere(legal & (legal.cumsum(axis=-1) <= TRIED_CHOICES)):
            action = spaces.first_legal_action(legal)
            action[dim] = choice
            for depth, layer in enumerate(self.layers):
                if isinstance(layer, gym.ActionWrapper) and self._remaps(layer, action):
                    return depth
        return None

    def _remaps(self, layer: gym.ActionWrapper[Any, Any, Any], action: Any) -> bool:
        spaces = self.spaces
        try:
            passed = spaces.action.encode(layer.action(spaces.action.decode(action)))
        except Exception:  # The actions on one side of it are of another space.
            return layer.action_space != layer.env.action_space
        return not np.array_equal(spaces.split(passed)[0], spaces.split(action)[0])

    def _may_remake_mask(self, depth: int) -> bool:
        """Whether the wrapper at `depth`, or one outside it, can have suited the mask to it."""
        outer = self.layers[: depth + 1]
        if self.latest[0] is None:
            return any(hasattr(layer, "action_masks") for layer in outer)
        if self.has_forbidden:
            return min(self.changed) <= depth
        # A mask that allows everything looks the same in any order.
        return any(not _is_stock(each) and type(each).reset != gym.Wrapper.reset for each in outer)


def _observes_mask(env: Env) -> bool:
    space = getattr(env, "observation_space", None)
    return isinstance(space, gym.spaces.Dict) and MASK_KEY in space.spaces


def _is_stock(layer: Env) -> bool:
    return type(layer).__module__.startswith("gymnasium.")
