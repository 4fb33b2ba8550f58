"""The arguments of another library's JAX env, in a form that a component can hold."""

from collections.abc import Mapping
from typing import Any

Options = tuple[tuple[str, Any], ...]


def frozen(kwargs: Mapping[str, Any], prefix: str = "") -> Options:
    """Hashable pairs. Lists become tuples, and nested keys are joined with dots."""
    pairs: list[tuple[str, Any]] = []
    for key, value in kwargs.items():
        if isinstance(value, Mapping):
            pairs += frozen(value, f"{prefix}{key}.")
        else:
            pairs.append((prefix + key, tuple(value) if isinstance(value, list) else value))
    return tuple(pairs)
