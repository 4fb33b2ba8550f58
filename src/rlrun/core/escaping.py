"""Keeping a config's resolved text from being resolved again."""

import re
from collections.abc import Callable, Mapping
from typing import Any


class Unresolved(str):
    """An interpolation that is stored as it was typed, since its value may be a secret."""


def escape(value: Any) -> Any:
    """A resolved config, in the form that resolves to it."""

    def escaped(text: str) -> str:
        if isinstance(text, Unresolved):
            return str(text)
        return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)

    return map_text(escaped, value)


def map_text(change: Callable[[str], str], value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: map_text(change, entry) for key, entry in value.items()}
    if isinstance(value, list):
        return [map_text(change, entry) for entry in value]
    return change(value) if isinstance(value, str) else value
