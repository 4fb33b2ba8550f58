"""Traced programs, kept on disk beside JAX's compiled ones.

JAX finds a compiled program by its trace, and tracing takes longer than a short run trains.
"""

import contextlib
import hashlib
import importlib.metadata
import io
import pickle
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any

import jax

from rlrun.core.protocols import RunsOtherCode

LIBRARIES = ("jax", "jaxlib", "flax", "optax", "numpy")
"""These and rlrun's own source are all the code that a cached trace can depend on."""


def cached_trace(function: Callable[..., Any], device: Any, name: Any = None) -> Callable[..., Any]:
    """`function`, to be jitted, but traced only if no earlier process has traced it.

    `name` is the cache key of a function that cannot be pickled, such as a closure. A program with
    a user's code is always traced, since changes to that code or what it calls cannot be detected.
    """

    def cached(*arguments: Any) -> Any:
        leaves, structure = jax.tree.flatten(arguments)
        path = _path((name or function, structure, [str(jax.typeof(leaf)) for leaf in leaves]))
        if path is None or device.platform != "cpu":
            return function(*arguments)
        try:
            trace, results = pickle.loads(path.read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            trace, results = _trace(function, structure, leaves)
            _write_cache(path, pickle.dumps((trace, results)))
        return results.unflatten(jax.export.deserialize(trace).call(*leaves))

    cached.__name__ = getattr(function, "__name__", "program")  # For JAX's logs and profiles.
    return cached


def is_own_code(tree: Any) -> bool:
    """Whether these components hold no code of a user's, nor of gymnax."""
    return _pickled(jax.tree.structure(tree)) is not None


def _trace(function: Callable[..., Any], structure: Any, leaves: list[Any]) -> tuple[Any, Any]:
    """The program over flat lists of arrays, and the structure of its results."""
    structures = []

    def flat(*leaves: Any) -> list[Any]:
        results, structure_of_results = jax.tree.flatten(function(*structure.unflatten(leaves)))
        structures.append(structure_of_results)
        return results

    return jax.export.export(jax.jit(flat), platforms=["cpu"])(*leaves).serialize(), structures[0]


def _write_cache(path: Path, content: bytes) -> None:
    with contextlib.suppress(OSError):  # A cache that cannot be written only costs time.
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{uuid.uuid4().hex}")  # Other processes may write it too.
        draft.write_bytes(content)
        draft.replace(path)


def _path(description: Any) -> Path | None:
    settings = jax.config.values
    folder = settings["jax_enable_compilation_cache"] and settings["jax_compilation_cache_dir"]
    if not folder or "://" in folder or settings["jax_disable_jit"]:
        return None
    if (described := _pickled(description)) is None:
        return None
    key = described + repr(sorted(settings.items())).encode() + _CODE
    return Path(folder, "traces", hashlib.sha256(key).hexdigest())


def _pickled(description: Any) -> bytes | None:
    file = io.BytesIO()
    try:
        _OwnCodeOnly(file).dump(description)
    except pickle.PicklingError:
        return None
    return file.getvalue()


class _OwnCodeOnly(pickle.Pickler):
    """Makes the cache key: every static value, class and function. Raises for a user's code."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.fast = True  # No memo, or the pickle would depend on which objects are identical.

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, type | FunctionType):
            known = thing.__module__.partition(".")[0] in (
                "rlrun",
                "builtins",
                "functools",
                "copyreg",
                *LIBRARIES,
            )
            if not known or (isinstance(thing, RunsOtherCode) and thing.runs_other_code):
                raise pickle.PicklingError
        return NotImplemented


def _fingerprint() -> bytes:
    sources = [file.read_bytes() for file in sorted(Path(__file__).parents[1].rglob("*.py"))]
    versions = [sys.version, *map(importlib.metadata.version, LIBRARIES)]
    return hashlib.sha256(b"".join(sources) + repr(versions).encode()).digest()


_CODE = _fingerprint()  # Now, while the files are the ones that this process is importing.
