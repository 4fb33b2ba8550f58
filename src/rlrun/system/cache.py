"""Values that take long to compute, kept on disk beside JAX's compilation cache.

A key covers rlrun's source, the libraries' versions and JAX's settings. It cannot cover a user's
code or the data that it reads, so a value that depends on those has no key, unless the caller
gives a digest of them.
"""

import contextlib
import functools
import hashlib
import importlib.metadata
import io
import os
import pickle
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar

import jax
import platformdirs

from rlrun.system import runtime

T = TypeVar("T")

LIBRARIES = ("jax", "jaxlib", "flax", "optax", "numpy")
VERSIONS = repr([sys.version, *map(importlib.metadata.version, LIBRARIES)])
MAX_BYTES = 2 * 10**9
CHECKSUM_BYTES = hashlib.sha256().digest_size

_UNPICKLABLE = (pickle.PicklingError, AttributeError, TypeError)


def key_of(name: Any, *arguments: Any, digest: str | None = None) -> str | None:
    """The key of what `name` computes from arguments of these types, or None if it has none."""
    leaves, structure = jax.tree.flatten(arguments)
    description = (name, structure, [str(jax.typeof(leaf)) for leaf in leaves], digest)
    described = _pickled(description, any_code=digest is not None)
    if described is None or _folder() is None:
        return None
    settings = sorted(item for item in jax.config.values.items() if "cache" not in item[0])
    return hashlib.sha256(described + repr(settings).encode() + _CODE).hexdigest()


def read(key: str | None) -> Any:
    """None if nothing is kept under `key`, or if it is damaged."""
    with contextlib.suppress(OSError, ImportError, AttributeError):  # A user's class may be gone.
        if key and (folder := _folder()):
            content = (folder / key).read_bytes()
            checksum, content = content[:CHECKSUM_BYTES], content[CHECKSUM_BYTES:]
            if hashlib.sha256(content).digest() == checksum:
                with contextlib.suppress(OSError):
                    os.utime(folder / key)  # So that `trim` keeps it.
                return pickle.loads(content)
    return None


def write(key: str | None, value: Any) -> None:
    with contextlib.suppress(OSError, *_UNPICKLABLE):  # What is not kept only costs time.
        if key and (folder := _folder()):
            content = pickle.dumps(value)
            folder.mkdir(parents=True, exist_ok=True)
            draft = folder / f"{key}.{uuid.uuid4().hex}"  # Other processes may write it too.
            draft.write_bytes(hashlib.sha256(content).digest() + content)
            draft.replace(folder / key)


@functools.cache
def trim() -> None:
    """Once in a process, delete the entries that were used longest ago, down to the limit."""
    if (folder := _folder()) is None:
        return
    limit = jax.config.values["jax_compilation_cache_max_size"]
    # JAX trims its own entries if it has a limit. In the user's own folder, that is up to them.
    shared = limit >= 0 or not folder.is_relative_to(platformdirs.user_cache_path("rlrun"))
    with contextlib.suppress(OSError):  # Another process is trimming too.
        files = folder.iterdir() if shared else folder.parent.rglob("*")
        entries = [(file.stat(), file) for file in files if file.is_file()]
        entries.sort(key=lambda entry: -max(entry[0].st_atime, entry[0].st_mtime))
        room = MAX_BYTES if limit < 0 else limit
        for stat, file in entries:
            if (room := room - stat.st_size) < 0:
                file.unlink()


def remembered(key: str | None, compute: Callable[[], T]) -> T:
    value: T | None = read(key)
    if value is None:
        write(key, value := compute())
    return value


def cached_shapes(function: Callable[..., Any], *arguments: Any) -> Any:
    """`jax.eval_shape`, which for rlrun's own code is computed only once."""
    key = key_of(("shapes", function), *arguments)
    return remembered(key, lambda: jax.eval_shape(function, *arguments))


def digest_of(function: Callable[..., Any], *arguments: Any) -> str | None:
    """A hash of all that a function computes now, with its constants. None if it calls Python."""
    text = jax.jit(lambda *arguments: function(*arguments)).lower(*arguments).as_text()
    return None if "callback" in text else hashlib.sha256(text.encode()).hexdigest()


def is_own_code(tree: Any) -> bool:
    """Whether these components hold no code of a user's, nor of a suite such as gymnax."""
    return _pickled(jax.tree.structure(tree)) is not None


def _folder() -> Path | None:
    folder = runtime.cache_folder()
    return Path(folder, "rlrun") if folder and "://" not in folder else None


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
            if not known or getattr(thing, "runs_other_code", False):
                raise pickle.PicklingError
        return NotImplemented


def _fingerprint() -> bytes:
    sources = [file.read_bytes() for file in sorted(Path(__file__).parents[1].rglob("*.py"))]
    return hashlib.sha256(b"".join(sources) + VERSIONS.encode()).digest()


_CODE = _fingerprint()  # Now, while the files are the ones that this process is importing.
