"""Nested dicts and their dotted keys."""

from collections.abc import Iterable, Mapping
from typing import Any

Tree = dict[str, Any]


def merge(base: Mapping[str, Any], top: Mapping[str, Any]) -> Tree:
    merged = dict(base)
    for key, value in top.items():
        both_nested = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = merge(merged[key], value) if both_nested else value
    return merged


def nest(dotted: Mapping[str, Any]) -> Tree:
    tree: Tree = {}
    for key, value in dotted.items():
        for part in reversed(str(key).split(".")):
            value = {part: value}
        tree = merge(tree, value)
    return tree


def flatten(tree: Mapping[str, Any], prefix: str = "") -> Tree:
    flat: Tree = {}
    for key, value in tree.items():
        if isinstance(value, Mapping) and value:
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def flatten_config(tree: Mapping[str, Any], prefix: str = "") -> Tree:
    """`flatten`, but an env's argument stays whole: its own keys may be numbers, or hold dots."""
    flat: Tree = {}
    for key, value in tree.items():
        name = f"{prefix}{key}"
        if isinstance(value, Mapping) and value and "env.kwargs." not in name:
            flat |= flatten_config(value, f"{name}.")
        else:
            flat[name] = value
    return flat


def differences(tree: Mapping[str, Any], base: Mapping[str, Any]) -> Tree:
    """The dotted keys of `tree` that `base` lacks or gives another value."""
    others = flatten_config(base)
    return {
        key: value for key, value in flatten_config(tree).items() if others.get(key, ...) != value
    }


def is_under(key: str, sections: Iterable[str]) -> bool:
    """Whether a dotted key is one of the given ones, or lies within one."""
    return any(f"{key}.".startswith(f"{section}.") for section in sections)
