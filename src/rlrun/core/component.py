"""Components: frozen dataclasses of hyperparameters that pass through `jit` and `vmap`."""

import dataclasses
import inspect
import types
import typing
from typing import Annotated, Any, TypeVar, dataclass_transform

import jax
import numpy as np

from rlrun.core.fields import TRACED, Required

T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
def component(cls: type[T]) -> type[T]:
    """The decorator of a part or a JAX env.

    Args:
        cls: A class whose annotated fields are its hyperparameters. Those annotated `float` are
            traced, so one compiled program serves all their values and a sweep over them is a
            `vmap`. The others are static. A field without a default may follow inherited ones
            that have one.

    Returns:
        The class, as a frozen dataclass and a pytree.
    """
    _allow_required_fields(cls)
    return register(dataclasses.dataclass(frozen=True)(cls))


def register(cls: type[T]) -> type[T]:
    """Register a dataclass as a pytree, as `component` does. Safe to call again."""
    if "_is_component" in vars(cls):
        return cls
    hints = typing.get_type_hints(cls, include_extras=True)
    names = [field.name for field in dataclasses.fields(cls) if field.init]  # type: ignore[arg-type]
    traced = [name for name in names if _is_traced(hints[name])]
    static = [name for name in names if name not in traced]
    cls._is_component = True  # type: ignore[attr-defined]
    return jax.tree_util.register_dataclass(cls, traced, static)


@jax.tree_util.register_static
class StaticText(str):
    """Text in a traced field, such as `random` in place of a number."""


def with_array_leaves(tree: T) -> T:
    """Give every traced field one dtype, so that `1` and `0.5` compile to the same program."""
    converted: T = jax.tree.map(
        lambda leaf: StaticText(leaf) if isinstance(leaf, str) else np.asarray(leaf, np.float32),
        tree,
    )
    return converted


def _allow_required_fields(cls: type) -> None:
    """Dataclasses forbid a required field after an optional one, so give it a raising default."""
    inherited = [
        f
        for base in cls.__bases__
        if dataclasses.is_dataclass(base)
        for f in dataclasses.fields(base)
    ]
    if all(field.default is dataclasses.MISSING for field in inherited):
        return
    for name, hint in inspect.get_annotations(cls).items():
        is_field = hint is not dataclasses.KW_ONLY and "ClassVar" not in str(hint)
        if is_field and not hasattr(cls, name):
            required: Any = Required(cls.__name__, name)
            setattr(cls, name, dataclasses.field(default_factory=required))


def _is_traced(hint: Any) -> bool:
    if typing.get_origin(hint) in (Annotated, typing.Union, types.UnionType):
        return any(_is_traced(argument) for argument in typing.get_args(hint))
    # Another component, named by its protocol or its class, has traced fields of its own.
    is_component = getattr(hint, "_is_protocol", False) or hasattr(hint, "_is_component")
    return hint is float or hint == TRACED or is_component
