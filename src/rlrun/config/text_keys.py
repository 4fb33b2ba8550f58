"""The keys that hold names, whose text is kept as typed although it looks like a number."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rlrun.config import catalog
from rlrun.config.interpolation import WHOLE_TEXT_KEYS
from rlrun.core import nested

TEXT_KEYS = (
    *WHOLE_TEXT_KEYS,
    *("tags", "log.info", "expert.columns", "hydra.sweeper.study_name"),
    *("env.id", "eval.env.id", "eval.env.name"),
    *(f"hydra.launcher.{key}" for key in ("account", "comment", "name", "partition", "qos")),
)

_PIECES = re.compile(
    r"""'(?:\\.|[^'])*'|"(?:\\.|[^"])*"|range\([^)]*\)|(?P<bare>(?:\$\{[^}]*\}|[^][{}(),'"])+)"""
)
"""Of an override's value: a quoted text, a range, or a word between brackets and commas."""
_MISREAD = re.compile(r"[-+.\d].*|true|false|inf|nan|.*[^\0-\x7f].*", re.IGNORECASE)
"""What Hydra's grammar may take for a number or a flag, or refuses outside quotes."""
_OTHER_BASE = re.compile(r"[-+]?0+[1-7][0-7]+|.*:.*")
"""YAML 1.1 takes `010` for 8, and `12:30` for 750."""


def holds_text(key: str, config_dirs: Sequence[Path] = ()) -> bool:
    """Whether its value is a name or a list of them, such as a tag, a column or an option."""
    return nested.is_under(key, TEXT_KEYS) or bool(
        catalog.options(key.removesuffix(".name"), config_dirs)
    )


def with_words_quoted(value: str) -> str:
    """An override's value, in which Hydra's grammar then finds no number and no flag."""

    def quoted(piece: re.Match[str]) -> str:
        word = (piece["bare"] or "").strip()
        return f"'{word}'" if _MISREAD.fullmatch(word) else piece[0]

    return _PIECES.sub(quoted, value)


def as_typed(value: Any, words: Any, key: str, group: str) -> Any:
    """A value from a YAML file, with its names put back as they stand there.

    Args:
        value: As YAML reads it.
        words: The same, with each scalar as text.
        key: Its dotted key within the file.
        group: The group that the file is an option of, within which its keys may land.
    """
    if isinstance(value, dict) and isinstance(words, dict):
        return {
            name: as_typed(entry, words.get(name), f"{key}.{name}".lstrip("."), group)
            for name, entry in value.items()
        }
    if isinstance(value, list) and isinstance(words, list):
        return [as_typed(*pair, key, group) for pair in zip(value, words, strict=True)]
    if not (isinstance(value, int | float) and isinstance(words, str)):
        return value
    is_name = holds_text(key) or nested.is_under(f"{group}.{key}", TEXT_KEYS)
    return words if is_name or _OTHER_BASE.fullmatch(words) else value
