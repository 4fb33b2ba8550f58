"""`env.schedule`: attributes of the env that follow the run's step, and change between episodes."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np


class Schedule(NamedTuple):
    """Linear between its points, and constant before the first and after the last."""

    name: str
    steps: tuple[int, ...]
    values: tuple[float, ...]

    def at(self, step: int | None) -> float:
        """With no step, as in an evaluation, the last value."""
        last = self.values[-1]
        return float(last if step is None else np.interp(step, self.steps, self.values))

    @property
    def has_integers(self) -> bool:
        return all(isinstance(value, int) for value in self.values)


Curriculum = tuple[Schedule, ...]


def curriculum_of(section: Mapping[str, Sequence[Sequence[Any]]]) -> Curriculum:
    return tuple(Schedule(name, *zip(*points, strict=True)) for name, points in section.items())


def float_fields(env: Any) -> list[str]:
    """Of a JAX env. Any other field is compiled into the program, and cannot change."""
    values = {field.name: getattr(env, field.name) for field in dataclasses.fields(env)}
    return [
        name
        for name, value in values.items()
        if isinstance(value, np.ndarray) and value.shape == () and value.dtype == np.float32
    ]
