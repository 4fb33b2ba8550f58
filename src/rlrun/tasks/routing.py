"""The travelling salesman's problem, on random points of the unit square."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rlrun.core.component import component
from rlrun.core.fields import Count
from rlrun.core.types import Key, Outcome
from rlrun.spaces.kinds import Box, Choices, Parts
from rlrun.spaces.signature import Spaces


class Tour(NamedTuple):
    stops: Array
    is_open: Array
    here: Array
    home: Array


@component
class Routing:
    """Pick the next stop, and return home after the last. The return is minus the tour's length.

    A stop shows its distances from here, from home and from the nearest other stop that is left,
    and where it lies from here and from home.
    """

    size: Count = 20
    max_episode_steps = None

    @property
    def spaces(self) -> Spaces:
        parts = Box((self.size, 7)), Box((self.size,), "bool")
        return Spaces(Parts(parts, ("stops", "stops_mask")), Choices.of(self.size))

    def reset(self, key: Key) -> tuple[Tour, Any]:
        points = jax.random.uniform(key, (self.size + 1, 2))
        tour = Tour(points[1:], jnp.ones(self.size, bool), points[0], points[0])
        return tour, self.observe(tour)

    def step(self, tour: Tour, stop: Array, key: Key) -> tuple[Tour, Outcome]:
        after = tour._replace(is_open=tour.is_open.at[stop].set(False), here=tour.stops[stop])
        ended = ~after.is_open.any()
        length = _length(after.here - tour.here) + ended * _length(after.here - tour.home)
        return after, Outcome(self.observe(after), -length, ended, jnp.bool(False))

    def observe(self, tour: Tour) -> dict[str, Array]:
        offsets = [tour.stops - tour.here, tour.stops - tour.home]
        is_other = tour.is_open & ~jnp.eye(self.size, dtype=bool)
        nearest = _length(tour.stops[:, None] - tour.stops).min(axis=1, where=is_other, initial=1)
        rows = jnp.column_stack([*map(_length, offsets), nearest, *offsets])
        return {"stops": rows * tour.is_open[:, None], "stops_mask": tour.is_open}


def nearest_stop(obs: Any) -> int:
    """The usual rule, for --policy and --against."""
    return int(np.where(obs["stops_mask"], obs["stops"][:, 0], np.inf).argmin())


def _length(offsets: Array) -> Array:
    return jnp.sqrt((offsets**2).sum(axis=-1))
