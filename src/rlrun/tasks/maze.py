"""A grid world whose layout is in the config."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from rlrun.core.component import component
from rlrun.core.errors import UsageError
from rlrun.core.fields import Count
from rlrun.core.types import Key, Outcome
from rlrun.spaces.kinds import Choices
from rlrun.spaces.signature import Spaces

MOVES = {"↑": (-1, 0), "→": (0, 1), "↓": (1, 0), "←": (0, -1)}
REWARDS = {"G": 1.0, "P": -1.0}
COLOURS = {
    ".": (235, 235, 235),
    "S": (235, 235, 235),
    "W": (40, 40, 50),
    "P": (200, 60, 50),
    "G": (60, 170, 90),
}
WALKER_COLOUR = (50, 110, 220)


@component
class Maze:
    """Rows of S (the start), G (a goal, +1), P (a pit, -1), W (a wall) and dots.

    The observation is the cell's number, counted row by row. Goals and pits end the episode, and a
    move into a wall or off the grid stays in place.
    """

    layout: tuple[str, ...]
    max_episode_steps: Count = 100

    def __post_init__(self) -> None:
        if len(set(map(len, self.layout))) != 1 or self.cells.count("S") != 1:
            raise UsageError("The maze's layout needs rows of equal length and exactly one S.")
        if unknown := set(self.cells) - set(COLOURS):
            raise UsageError(f"The maze's layout has {sorted(unknown)}. Valid: {' '.join(COLOURS)}")

    @property
    def cells(self) -> str:
        return "".join(self.layout)

    @property
    def spaces(self) -> Spaces:
        return Spaces(Choices.of(len(self.cells)), Choices.of(len(MOVES)))

    def successors(self) -> NDArray[Any]:
        """`[cell, action]`: where each move leads."""
        grid = (len(self.layout), len(self.layout[0]))
        here = np.arange(len(self.cells))[:, None]
        steps = np.array(list(MOVES.values())).T[:, None]
        there = np.ravel_multi_index(tuple(np.unravel_index(here, grid) + steps), grid, mode="clip")
        return np.where(np.array(list(self.cells))[there] == "W", here, there)

    def reset(self, key: Key) -> tuple[Array, Array]:
        cell = jnp.int32(self.cells.index("S"))
        return cell, cell

    def step(self, state: Array, action: Array, key: Key) -> tuple[Array, Outcome]:
        cell = jnp.asarray(self.successors(), jnp.int32)[state, action]
        reward = jnp.array([REWARDS.get(kind, 0.0) for kind in self.cells])[cell]
        return cell, Outcome(cell, reward, terminated=reward != 0, truncated=jnp.bool(False))

    def render(self, state: NDArray[Any]) -> NDArray[Any]:
        picture = np.array([COLOURS[kind] for kind in self.cells])
        picture[state] = WALKER_COLOUR
        return picture.reshape(len(self.layout), -1, 3)

    def draw_policy(self, actions: NDArray[Any]) -> str:
        """An arrow in each cell that can be left."""
        marks = [
            list(MOVES)[action] if kind in "S." else kind
            for kind, action in zip(self.cells, actions, strict=True)
        ]
        return "\n".join(" ".join(row) for row in np.reshape(marks, (len(self.layout), -1)))
