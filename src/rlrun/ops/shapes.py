"""Asserting the shapes that a function's annotations declare."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import jax.numpy as jnp
from jaxtyping import AbstractArray, Shaped, jaxtyped

P = ParamSpec("P")
R = TypeVar("R")


def assert_shapes(function: Callable[P, R]) -> Callable[P, R]:
    """Refuse arguments whose axes differ from their annotations, as a broadcast would hide that.

    Axes of one name must have one size. The check runs while JAX traces, and not in training.
    """
    signature = inspect.signature(function)
    axes = {
        name: parameter.annotation.dim_str
        for name, parameter in signature.parameters.items()
        if isinstance(parameter.annotation, type)
        and issubclass(parameter.annotation, AbstractArray)
    }

    @functools.wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> R:
        given = signature.bind(*args, **kwargs).arguments
        with jaxtyped("context"):
            fits = all(isinstance(given[name], Shaped[Any, axes[name]]) for name in axes)  # type: ignore[arg-type]
        if not fits:
            found = (f"{name} [{axes[name].strip()}] is {jnp.shape(given[name])}" for name in axes)
            raise TypeError(f"The shapes do not fit {function.__name__}: {', '.join(found)}.")
        return function(*args, **kwargs)

    return checked
