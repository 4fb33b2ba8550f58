"""Checkpoints: a pytree as named tensors in a safetensors file, under a JSON header."""

import functools
import math
import shutil
from pathlib import Path
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import msgspec
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from rlrun.core import limits
from rlrun.core.errors import RunError, UsageError
from rlrun.core.trees import by_name, is_key, name_of
from rlrun.core.types import PyTree
from rlrun.runs import checksums, columns, migrations
from rlrun.runs.evidence import Evidence
from rlrun.runs.files import FORMAT_VERSION, check_format, from_json, replacing, to_json
from rlrun.spaces.kinds import Choices
from rlrun.spaces.signature import Spaces
from rlrun.system.runtime import host_device

PIECE_BYTES = 2**26

_paste = jax.jit(jax.lax.dynamic_update_slice_in_dim, static_argnums=3, donate_argnums=0)


class Multiplier(msgspec.Struct):
    """The price of one cost, and the state of its controller."""

    value: float
    unit: float
    """The reward that a unit of the cost is worth, as far as their spreads show."""
    integral: float
    reach: float
    """The furthest that the cost has been from its limit."""
    gain: float
    error: float = 0.0
    deviations: list[float] = []
    """Of the latest episodes' costs, each from the mean of its own measurement."""


class Counters(msgspec.Struct):
    """The counts that the trainer keeps during a run."""

    updates: int = 0
    episodes: int = 0
    sums: dict[str, float] = {}
    """Each metric's sum since the last line of the log."""
    log_lines: int = 0
    logged_step: int = 0
    eval_step: int | None = None
    eval_return: float | None = None
    best_eval_return: float | None = None
    evidence: Evidence = msgspec.field(default_factory=Evidence)
    info_keys: list[str] = []
    """Those seen so far. A rare one is then logged as 0 where no episode had it."""
    stopped: bool = False
    """Whether a callback has ended the run."""
    eval_excess: float = 0.0
    """How far the latest evaluation has passed its limits."""
    best_excess: float = 0.0
    averaged: int = 0
    """How many of the run's weights are in their average."""
    averaged_step: int = 0
    multipliers: dict[str, Multiplier] = {}
    multipliers_step: int | None = None
    env_restarts: int = 0


class Header(msgspec.Struct):
    step: Annotated[int, msgspec.Meta(ge=0, lt=2**40)]
    config: dict[str, Any]
    """As `config.yaml` has it."""
    spaces: Spaces
    counters: Counters
    dataset_sha256: str | None = None
    """Of the data of an offline run."""
    columns: dict[str, list[tuple[str, int]]] = {}
    """For each tensor of a replay, the name and the width of each field in it."""


def save(path: Path, header: Header, tree: PyTree) -> None:
    """On a CPU the tensors are views of the live state, so saving needs no second copy of it."""
    tensors = {name: _to_numpy(leaf) for name, leaf in by_name(tree).items()}
    header = msgspec.structs.replace(header, columns=columns.of_replays(tree))
    metadata = {
        "format_version": str(FORMAT_VERSION),
        "rlrun": to_json(msgspec.to_builtins(header)),
    }
    metadata[checksums.KEY] = checksums.of_arrays(metadata, tensors)
    try:
        with replacing(path) as draft:
            # safetensors makes files that only their owner can read, whatever the umask says.
            (usual := draft.with_suffix(".mode")).touch()
            save_file(tensors, draft, metadata)
            shutil.copymode(usual, draft)
    except (OSError, SafetensorError) as error:
        kept = " The previous checkpoint is intact." if path.exists() else ""
        raise RunError(f"Could not save {path}: {error}.{kept}") from error


class Checkpoint:
    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.is_file():
            raise UsageError(f"There is no checkpoint {path}.")
        try:
            with safe_open(path, "numpy") as file:
                metadata, self.names = file.metadata() or {}, set(file.keys())
            if not {"format_version", "rlrun"} <= metadata.keys():
                raise UsageError(f"{path} is a safetensors file, but not a checkpoint of rlrun.")
            self.version = int(metadata["format_version"])
            check_format(self.version, path)
            has_checksum = migrations.has_checksum(metadata, self.version)
            if has_checksum and metadata.get(checksums.KEY) != checksums.of_file(path):
                raise UsageError(f"{path} is damaged: its content does not match its checksum.")
            limits.check_size(f"The header of {path}", len(metadata["rlrun"]) / 100, 0)
            limits.check_tree(f"The header of {path}", header := from_json(metadata["rlrun"]))
            header = migrations.header(header, self.version, path)
            self.header = msgspec.convert(header, Header)
            _check_spaces(self.header.spaces, path)
        except UsageError:
            raise
        except (OSError, SafetensorError, ValueError, TypeError) as error:
            raise UsageError(f"{path} is truncated, damaged or not a checkpoint: {error}") from None

    def fill(self, shapes: PyTree) -> PyTree:
        """Read the tensors that a tree of shapes names. A leaf `...` takes any shape."""
        self.check_fit(shapes)
        replays = columns.of_replays(shapes)
        with safe_open(self.path, "numpy", backend="pread") as file:

            def read(keys: Any, like: Any) -> Any:
                name = self._stored_name(keys)
                if name not in self.names:
                    value = migrations.added_value(name, self.version)
                    return np.full(like.shape, value, like.dtype)
                is_large = like is not ... and like.size * like.dtype.itemsize > PIECE_BYTES
                if is_large and host_device() and self.shapes[name] == like.shape:
                    tensor = self._read_in_pieces(name, like)
                else:
                    tensor = file.get_tensor(name)
                if wanted := replays.get(name_of(keys)):
                    return self._by_column(name, tensor, wanted)
                if like is not ... and is_key(like):
                    return jax.random.wrap_key_data(tensor)
                if like is not ... and self._lacks_agent_axis(name, tensor.shape, like):
                    return tensor[..., None].repeat(like.shape[-1], axis=-1)
                if like is not ... and self._has_grown(name, like):
                    return np.pad(tensor, [(0, n) for n in np.subtract(like.shape, tensor.shape)])
                return tensor

            return jax.tree.map_with_path(read, shapes)

    def _by_column(self, name: str, tensor: Any, wanted: columns.Columns) -> Any:
        stored = self.header.columns.get(name) or migrations.columns(wanted)
        widths = dict(wanted)
        grown = [(x, max(n, widths.get(x, 0)) if self._is_ragged(x) else n) for x, n in stored]
        if sorted(grown) != sorted(wanted):
            raise UsageError(
                f"{self.path} does not fit this run: '{name}' has the columns {dict(stored)}, "
                f"not {dict(wanted)}."
            )
        return tensor if stored == wanted else columns.rearranged(tensor, stored, wanted)

    def _is_ragged(self, name: str) -> bool:
        return any(name.endswith(f"value/{leaf.name}") for leaf in self.header.spaces.ragged)

    def _has_grown(self, name: str, like: Any) -> bool:
        """Whether the tensor holds a set that now has room for more rows."""
        columns, shape = (
            (column for column, _ in self.header.columns.get(name, ())),
            self.shapes[name],
        )
        is_smaller = len(shape) == len(like.shape) and shape < like.shape
        return is_smaller and any(map(self._is_ragged, (name, *columns)))

    def _lacks_agent_axis(self, name: str, shape: tuple[int, ...], like: Any) -> bool:
        is_shorter = len(like.shape) == len(shape) + 1 and like.shape[:-1] == shape
        return is_shorter and migrations.lacks_agent_axis(name, self.version)

    def _stored_name(self, keys: Any) -> str:
        return migrations.tensor_name(name_of(keys), self.names, self.version)

    def _read_in_pieces(self, name: str, like: Any) -> jax.Array:
        """Read a tensor straight into a JAX array. Reading it whole takes twice the memory."""
        axis = int(np.argmax(like.shape))
        stride = max(like.shape[axis] * PIECE_BYTES // (like.size * like.dtype.itemsize), 1)
        array = jnp.zeros(like.shape, like.dtype, device=host_device())
        for start in range(0, like.shape[axis], stride):
            where = (*[slice(None)] * axis, slice(start, min(start + stride, like.shape[axis])))
            with safe_open(self.path, "numpy") as file:  # Closing it lets go of the pages read.
                array = _paste(array, file.get_slice(name)[where], start, axis).block_until_ready()
        return array

    def fits(self, name: str, like: Any) -> bool:
        """Whether `fill` can give this stored tensor the shape of `like`."""
        shape = self.shapes[name]
        is_changed = self._lacks_agent_axis(name, shape, like) or self._has_grown(name, like)
        return shape == like.shape or is_changed

    @functools.cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        with safe_open(self.path, "numpy") as file:
            return {name: tuple(file.get_slice(name).get_shape()) for name in self.names}

    def check_fit(self, shapes: PyTree) -> None:
        stored = self.shapes
        with safe_open(self.path, "numpy") as file:
            floats = {name for name in self.names if "F" in file.get_slice(name).get_dtype()}
        for keys, leaf in jax.tree.leaves_with_path(shapes):
            if (name := self._stored_name(keys)) not in stored:
                if migrations.added_value(name, self.version) is not None:
                    continue
                raise UsageError(f"{self.path} does not fit this run: it lacks '{name}'.")
            if leaf is ... or is_key(leaf):
                continue
            if (name in floats) != jnp.issubdtype(leaf.dtype, jnp.floating):
                raise UsageError(f"{self.path} is damaged: '{name}' has another dtype.")
            if not self.fits(name, leaf):
                raise UsageError(
                    f"{self.path} does not fit this run: '{name}' has the shape "
                    f"{list(stored[name])}, not {list(leaf.shape)}."
                )


def _check_spaces(spaces: Spaces, path: Path) -> None:
    sizes = [math.prod(leaf.space.shape) for leaf in spaces.leaves]
    sizes += [sum(leaf.space.sizes) for leaf in spaces.leaves if isinstance(leaf.space, Choices)]
    sizes += [spaces.action_dims * max(spaces.action.sizes, default=1)]
    if sum(map(abs, sizes)) > limits.MAX_ENTRIES:
        raise UsageError(
            f"The spaces in {path} exceed the limit of {limits.MAX_ENTRIES:,} entries."
        )


def _to_numpy(leaf: Any) -> Any:
    # safetensors writes the raw memory, so the array must be in C order.
    return np.asarray(jax.random.key_data(leaf) if is_key(leaf) else leaf, order="C")
