"""An env's observation and action spaces. Env workers import this module without JAX."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from rlrun.core import masks
from rlrun.core.errors import UsageError
from rlrun.core.spaces import (
    ActionSpace,
    Binned,
    Box,
    Choices,
    Continuous,
    Factored,
    ObsSpace,
    Parts,
)

if TYPE_CHECKING:
    from rlrun.core.types import Obs, PyTree

MASK_KEY = "action_mask"


class Leaf(NamedTuple):
    """One array of an observation, and the keys that lead to it."""

    path: tuple[str | int, ...]
    space: Box | Choices

    @property
    def name(self) -> str:
        return "".join(f"[{key!r}]" for key in self.path)

    def pick(self, observation: Any) -> Any:
        try:
            return functools.reduce(operator.getitem, self.path, observation)
        except (KeyError, IndexError, TypeError):
            raise UsageError(f"The observation lacks its declared part {self.name}.") from None

    def encode(self, array: NDArray[Any]) -> Any:
        """Encode with NumPy, and raise for a value that the agent's form cannot hold."""
        if (outside := self.outside(array, np)) is not None and outside.any():
            place = np.argwhere(outside)[0]
            entry = f" at {place.tolist()}" * bool(len(place))
            raise UsageError(
                f"The observation{self.name} holds {array[tuple(place)]}{entry}, which lies "
                f"outside {self.space}"
                + (" and its dtype." if isinstance(self.space, Box) else ".")
            )
        return self.space.encode(array)

    def outside(self, array: Any, xp: Any) -> Any:
        """Where `array` has no choice of the space, or would wrap as a byte. None: nowhere."""
        if isinstance(self.space, Choices):
            first = np.reshape(self.space.starts, self.space.shape)
            last = first + np.reshape(self.space.sizes, self.space.shape) - 1
            return (array < first) | (array > last)
        if self.space.dtype in ("uint8", "bool") and array.dtype not in (np.uint8, np.bool_):
            return ~((array >= 0) & (array.astype(xp.float32) <= 255) & (array == xp.round(array)))
        return None

    def check_form(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        """Raise if an observed array's shape or dtype does not match the declared space."""
        single_number = math.prod(shape) == math.prod(self.space.shape) == 1
        holds_integers = isinstance(self.space, Choices) or self.space.dtype == "uint8"
        if dtype.kind not in ("biu" if holds_integers else "biuf") or not (
            shape == self.space.shape or single_number
        ):
            raise UsageError(
                f"The observation{self.name} is declared as {self.space}, but has the shape "
                f"{list(shape)} and the dtype {dtype}."
            )


class Spaces(Struct, frozen=True, dict=True):
    """An env's observation and action spaces, which are all that an agent knows about the env.

    Attributes:
        obs: A `Box`, `Choices` or `Parts`.
        action: `Choices`, `Continuous`, or `Parts` of `Choices`.
        masked: Whether the env gives an action mask with each observation.
    """

    obs: ObsSpace
    action: ActionSpace
    masked: bool = False

    @functools.cached_property
    def leaves(self) -> tuple[Leaf, ...]:
        """The arrays of an observation: one, or one for each entry of a Dict or Tuple space."""
        return tuple(_leaves(self.obs, ()))

    @property
    def discrete(self) -> bool:
        """Whether the actions are discrete or multi-discrete."""
        return not isinstance(self.action, Continuous)

    @property
    def has_images(self) -> bool:
        """Whether any array of the observation is an image."""
        return any(isinstance(leaf.space, Box) and leaf.space.is_image for leaf in self.leaves)

    @property
    def action_dims(self) -> int:
        """The number of action dimensions, which is 1 for a Discrete action."""
        return len(self.action.low if isinstance(self.action, Continuous) else self.action.sizes)

    @functools.cached_property
    def choices(self) -> NDArray[np.bool_]:
        """`[dim, choice]`: True, except where a dimension with fewer choices is padded."""
        sizes = np.array(self.action.sizes)
        return np.asarray(np.arange(sizes.max(initial=0)) < sizes[:, None])

    def legal(self, obs: Obs) -> Any:
        """The action mask of `obs`, or `choices` if it has none. Fits `[..., dim, choice]`."""
        return self.choices if obs.mask is None else obs.mask

    def build(self, array_for: Callable[[Leaf], Any]) -> PyTree:
        """An `Obs.value` that holds `array_for(leaf)` for each of the `leaves`."""
        if isinstance(self.obs, Parts):
            return {leaf.name: array_for(leaf) for leaf in self.leaves}
        return array_for(self.leaves[0])

    def array(self, value: PyTree, leaf: Leaf) -> Any:
        """The array of `leaf` within `value`, which is an `Obs.value`."""
        return value[leaf.name] if isinstance(self.obs, Parts) else value

    def blank_obs(self) -> Obs:
        """An all-zero `Obs` with no batch axis, as an example of the shapes and dtypes."""
        from rlrun.core.types import Obs

        return Obs(
            self.build(lambda leaf: leaf.space.blank()), self.choices if self.masked else None
        )

    def blank_action(self) -> NDArray[Any]:
        """`[dim]`: an all-zero action, as an example of the shape and dtype."""
        return np.zeros(self.action_dims, np.int32 if self.discrete else np.float32)

    def mask_within(self, observation: Any) -> Any:
        """The `action_mask` entry of an env's Dict `observation`, or None if it has none."""
        carries = isinstance(self.obs, Parts) and MASK_KEY in (self.obs.keys or ())
        return observation[MASK_KEY] if carries else None

    def encode_mask(self, mask: Any, xp: Any = np) -> Any:
        """Convert an env's action mask to the agent's form.

        Args:
            mask: One array per action dimension, or those arrays joined, or stacked and padded.
                Non-zero means legal. For a Discrete action it may be the set of legal ones.
            xp: `numpy`, or `jax.numpy` inside a compiled program.

        Returns:
            `[..., dim, choice]`, padded with False.
        """
        sizes = self.action.sizes
        try:
            flat = masks.flatten(mask, self.action, xp)
        except (ValueError, TypeError, KeyError, IndexError) as error:
            raise UsageError(f"The action mask does not fit {self.action}: {error}") from None
        if flat.shape[-1:] != (sum(sizes),):
            raise UsageError(
                f"An action mask for {self.action} needs {sum(sizes)} entries, one per choice of "
                f"each dimension, but has the shape {list(flat.shape)}."
            )
        if xp is np and (flat.dtype.kind not in "biuf" or not (flat >= 0).all()):
            raise UsageError(
                f"An action mask holds 1 for a legal choice and 0 for any other, not {flat}."
            )
        positions = np.cumsum(self.choices).reshape(self.choices.shape) - 1
        return (flat[..., positions] != 0) & self.choices

    def never_empty(self, mask: Any) -> Any:
        """`mask`, with every choice allowed in any dimension that had no legal one.

        An episode's last observation may have such a mask. Nothing acts on that observation, but
        a learner must not get an empty mask.
        """
        return mask | (~mask.any(axis=-1, keepdims=True) & self.choices)

    def as_declared(self, observation: Any) -> Any:
        """An env's `observation` with exactly the containers, shapes and dtypes of its space."""

        def convert(space: ObsSpace, value: Any) -> Any:
            if not isinstance(space, Parts):
                array = np.array(value).reshape(space.shape)
                declared = array.astype(space.dtype)
                if declared.dtype.kind != "f" and (declared != array).any():
                    raise UsageError(f"The observation {value} does not fit its dtype, in {space}.")
                return declared
            parts = {key: convert(part, value[key]) for key, part in space.items()}
            return parts if space.keys else tuple(parts.values())

        return convert(self.obs, observation)

    def unshaped(self) -> Spaces:
        """The spaces as the env declares them, before `env.action_bins` or `action_factors`."""
        if isinstance(self.action, Binned):
            return Spaces(self.obs, self.action.box)
        return Spaces(
            self.obs, self.action.discrete if isinstance(self.action, Factored) else self.action
        )

    def require_fit(self, env: Spaces, owner: str, any_key_order: bool = False) -> None:
        """Raise `UsageError` unless an env's spaces match these.

        Args:
            env: The env's spaces.
            owner: What these spaces belong to, such as "checkpoint", for the message.
            any_key_order: Allow the entries of a Dict action to be in another order.
        """

        def form(spaces: Spaces) -> Any:
            observed = {
                path: (space.shape, space.blank().dtype, isinstance(space, Choices) and str(space))
                for path, space in spaces.leaves
            }
            action = spaces.action
            parts = _leaves(action, ()) if isinstance(action, Parts) else [((), action)]
            acted = [(path, str(space)) for path, space in parts]
            return observed, dict(acted) if any_key_order else acted

        if form(self) != form(env):
            raise UsageError(
                f"The {owner} does not fit the env.\nThe {owner}: {self}\nThe env: {env}"
            )

    def __str__(self) -> str:
        return f"observations {self.obs}, actions {self.action}{' with masks' * self.masked}"


def no_legal_choice(env: int, dim: int) -> str:
    return f"The action mask of env {env} leaves no legal choice in dimension {dim}"


def _leaves(space: ObsSpace, path: tuple[str | int, ...]) -> Iterator[Leaf]:
    if isinstance(space, Parts):
        for key, part in space.items():
            yield from _leaves(part, (*path, key))
    else:
        yield Leaf(path, space)
