"""Traced programs and computed shapes, kept on disk beside JAX's compiled programs.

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
from typing import Any, TypeVar

import jax

from rlrun.core.protocols import RunsOtherCode
from rlrun.system import callback

T = TypeVar("T")

LIBRARIES = ("jax", "jaxlib", "flax", "optax", "numpy")
"""These and rlrun's own source are all the code whose changes the cache notices by itself."""

_UNPICKLABLE = (pickle.PicklingError, AttributeError, TypeError)


def cached_trace(
    function: Callable[..., Any], name: Any = None, digest: str | None = None
) -> Callable[..., Any]:
    """`function`, to be jitted for a CPU, but traced only if no earlier process has traced it.

    Args:
        function: What to trace.
        name: The cache key of a function that cannot be pickled, such as a closure.
        digest: The `digest_of` all of a user's code that the function calls. Without it, such a
            function is always traced, since changes to that code or its data cannot be detected.
    """

    def cached(*arguments: Any) -> Any:
        key = _key(name or function, arguments, digest)
        if key is None or jax.config.values["jax_disable_jit"]:
            return function(*arguments)
        leaves, structure = jax.tree.flatten(arguments)
        try:
            trace, results = _remembered(key, lambda: _trace(function, structure, leaves))
        except (NotImplementedError, ValueError):  # As for an env that calls `jax.debug.print`.
            return function(*arguments)
        return results.unflatten(jax.export.deserialize(trace).call(*leaves))

    cached.__name__ = getattr(function, "__name__", "program")  # For JAX's logs and profiles.
    return cached


def cached_shapes(function: Callable[..., Any], *arguments: Any) -> Any:
    """`jax.eval_shape`, which for rlrun's own code is computed only once."""
    key = _key(("shapes", function), arguments)
    if key is None:
        return jax.eval_shape(function, *arguments)
    return _remembered(key, lambda: jax.eval_shape(function, *arguments))


def digest_of(function: Callable[..., Any], *arguments: Any) -> str:
    """A hash of all that a function computes now, with its constants."""
    traced_anew = jax.jit(lambda *arguments: function(*arguments))
    return hashlib.sha256(traced_anew.lower(*arguments).as_text().encode()).hexdigest()


def is_own_code(tree: Any) -> bool:
    """Whether these components hold no code of a user's, nor of a suite such as gymnax."""
    return _pickled(jax.tree.structure(tree)) is not None


def _trace(function: Callable[..., Any], structure: Any, leaves: list[Any]) -> tuple[Any, Any]:
    """The program over flat lists of arrays, and the structure of its results."""
    structures = []

    def flat(*leaves: Any) -> list[Any]:
        results, structure_of_results = jax.tree.flatten(function(*structure.unflatten(leaves)))
        structures.append(structure_of_results)
        return results

    allowed = [jax.export.DisabledSafetyCheck.custom_call(callback.TARGET)]
    export = jax.export.export(jax.jit(flat), platforms=["cpu"], disabled_checks=allowed)
    return export(*leaves).serialize(), structures[0]


def _remembered(key: str, compute: Callable[[], T]) -> T:
    if (folder := _folder()) is None:
        return compute()
    path = folder / key
    with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
        return pickle.loads(path.read_bytes())  # type: ignore[no-any-return]
    value = compute()
    with contextlib.suppress(OSError, *_UNPICKLABLE):  # What is not kept only costs time.
        content = pickle.dumps(value)
        folder.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{uuid.uuid4().hex}")  # Other processes may write it too.
        draft.write_bytes(content)
        draft.replace(path)
    return value


def _folder() -> Path | None:
    settings = jax.config.values
    folder = settings["jax_enable_compilation_cache"] and settings["jax_compilation_cache_dir"]
    return Path(folder, "traces") if folder and "://" not in folder else None


def _key(name: Any, arguments: Any, digest: str | None = None) -> str | None:
    leaves, structure = jax.tree.flatten(arguments)
    description = (name, structure, [str(jax.typeof(leaf)) for leaf in leaves], digest)
    if (described := _pickled(description, any_code=digest is not None)) is None:
        return None
    settings = repr(sorted(jax.config.values.items())).encode()
    return hashlib.sha256(described + settings + _CODE).hexdigest()


def _pickled(description: Any, any_code: bool = False) -> bytes | None:
    """Every static value, class and function in `description`, the last two by their names."""
    file = io.BytesIO()
    pickler = (pickle.Pickler if any_code else _OwnCodeOnly)(file)
    pickler.fast = True  # No memo, or the pickle would depend on which objects are identical.
    try:
        pickler.dump(description)
    except (*_UNPICKLABLE, ValueError, RecursionError):  # The last two for a cycle.
        return None
    return file.getvalue()


class _OwnCodeOnly(pickle.Pickler):
    PACKAGES = ("rlrun", "builtins", "functools", "copyreg", *LIBRARIES)

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, type | FunctionType):
            known = thing.__module__.partition(".")[0] in self.PACKAGES
            if not known or (isinstance(thing, RunsOtherCode) and thing.runs_other_code):
                raise pickle.PicklingError
        return NotImplemented


def _fingerprint() -> bytes:
    sources = [file.read_bytes() for file in sorted(Path(__file__).parents[1].rglob("*.py"))]
    versions = [sys.version, *map(importlib.metadata.version, LIBRARIES)]
    return hashlib.sha256(b"".join(sources) + repr(versions).encode()).digest()


_CODE = _fingerprint()  # Now, while the files are the ones that this process is importing.
