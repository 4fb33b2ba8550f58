"""One array of an observation."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlrun.core.errors import UsageError
from rlrun.spaces.kinds import Box, Choices, pick

AGENTS, ALIVE, STATE = "agents", "alive", "state"
"""The keys of a team's observation: each agent's own, who acts now, and any global state."""


class Leaf(NamedTuple):
    """One array of an observation, and the keys that lead to it."""

    path: tuple[str | int, ...]
    space: Box | Choices

    @property
    def name(self) -> str:
        return "".join(f"[{key!r}]" for key in self.path)

    def pick(self, observation: Any) -> Any:
        try:
            return pick(observation, self.path)
        except (KeyError, IndexError, TypeError):
            raise UsageError(f"The observation lacks its declared part {self.name}.") from None

    def encode(self, array: NDArray[Any]) -> Any:
        """Encode with NumPy, and raise for a value that the agent's form cannot hold."""
        if (outside := self.outside(array, np)) is not None and outside.any():
            place = np.argwhere(outside)[0]
            entry = f" at {place.tolist()}" if len(place) else ""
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
