"""Components: frozen dataclasses of hyperparameters that pass through `jit` and `vmap`."""

import dataclasses
import types
import typing
from typing import Annotated, Any, TypeVar, dataclass_transform

import jax
import numpy as np

from rlrun.core.fields import TRACED

T = TypeVar("T")


@dataclass_transform(frozen_default=True)
def component(cls: type[T]) -> type[T]:
    """Make `cls` a frozen dataclass whose `float` fields are traced and whose others are static.

    One compiled program then serves every value of those fields, and a sweep over them is a `vmap`.
    """
    return register(dataclasses.dataclass(frozen=True)(cls))


def register(cls: type[T]) -> type[T]:
    """Register a dataclass as a pytree, as `component` does. Safe to call again."""
    if "_is_component" in vars(cls):
        return cls
    hints = typing.get_type_hints(cls, include_extras=True)
    names = [field.name for field in dataclasses.fields(cls)]  # type: ignore[arg-type]
    traced = [name for name in names if _is_traced(hints[name])]
    static = [name for name in names if name not in traced]
    cls._is_component = True  # type: ignore[attr-defined]
    return jax.tree_util.register_dataclass(cls, traced, static)


@jax.tree_util.register_static
class Word(str):
    """Text in a traced field, such as `random` in place of a number."""


def with_array_leaves(tree: T) -> T:
    """Give every traced field one dtype, so that `1` and `0.5` compile to the same program."""
    converted: T = jax.tree.map(
        lambda leaf: Word(leaf) if isinstance(leaf, str) else np.asarray(leaf, np.float32), tree
    )
    return converted


def _is_traced(hint: Any) -> bool:
    if typing.get_origin(hint) in (Annotated, typing.Union, types.UnionType):
        return any(_is_traced(argument) for argument in typing.get_args(hint))
    # Another component, named by its protocol or its class, has traced fields of its own.
    is_component = getattr(hint, "_is_protocol", False) or hasattr(hint, "_is_component")
    return hint is float or hint == TRACED or is_component
