"""Writing files so that a crash leaves the old content or the new, never a part."""

import itertools
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from rlrun.core import limits
from rlrun.core.errors import UsageError

T = TypeVar("T")

FORMAT_VERSION = 3
"""The format of runs, sweeps and checkpoints. Raise it if an older rlrun would misread them."""

_DRAFT_PREFIX = ".draft-"
_PAIRS = "__pairs__"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write. If that succeeds, it is synced and takes the place of `path`."""
    # A folder, so that whatever a writer puts beside its file goes away too.
    with tempfile.TemporaryDirectory(prefix=_DRAFT_PREFIX, dir=path.parent) as drafts:
        draft = Path(drafts, path.name)
        yield draft
        sync(draft)
        draft.replace(path)
    sync(path.parent)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def remove_drafts(folder: Path) -> None:
    """Remove what a killed process left half written."""
    for drafts in folder.glob(f"{_DRAFT_PREFIX}*"):
        shutil.rmtree(drafts, ignore_errors=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    write_text(path, to_json(content, indent=2) + "\n")


def to_json(content: Any, indent: int | None = None) -> str:
    """JSON's keys are text, so a dict with other keys, as in `env.kwargs`, is stored as pairs."""

    def keep_keys(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [keep_keys(entry) for entry in value]
        if not isinstance(value, dict):
            return value
        if all(isinstance(key, str) for key in value) and _PAIRS not in value:
            return {key: keep_keys(entry) for key, entry in value.items()}
        return {_PAIRS: keep_keys(list(value.items()))}

    return json.dumps(keep_keys(content), indent=indent)


def from_json(text: str | bytes) -> Any:
    """Raises `ValueError` for anything else."""
    try:
        return json.loads(text, object_hook=lambda found: dict(found.get(_PAIRS, found)))
    except RecursionError:
        raise ValueError(f"it is nested deeper than the limit of {limits.MAX_DEPTH}") from None
    except TypeError as error:
        raise ValueError(error) from None


def read_json(path: Path) -> Any:
    try:
        return from_json(limits.read_bytes(path, limits.MAX_JSON_BYTES))
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot read {path}: {error}") from None


def read_struct(path: Path, struct: type[T]) -> T:
    """Read a JSON file that carries its own `format_version`."""
    content = read_json(path)
    try:
        check_format(content["format_version"], path)
        return msgspec.convert(content, struct)
    except (KeyError, TypeError, msgspec.ValidationError) as error:
        raise UsageError(f"{path} is damaged: {error}") from None


def set_aside(path: Path) -> Path:
    """Rename a damaged file, so that writing a new one loses nothing."""
    names = (path.with_name(f"{path.name}.damaged{n or ''}") for n in itertools.count())
    return path.rename(next(name for name in names if not os.path.lexists(name)))


def check_format(version: int, path: Path) -> None:
    if version > FORMAT_VERSION:
        raise UsageError(
            f"{path} has format version {version}, which is newer than this rlrun's "
            f"({FORMAT_VERSION}). Upgrade rlrun to open it."
        )
