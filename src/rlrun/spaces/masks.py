"""From an action mask in any of its natural forms to the agent's form."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from rlrun.core.errors import UsageError
from rlrun.spaces.kinds import ActionSpace, Choices, Joint, Parts
from rlrun.spaces.pointers import all_combinations
from rlrun.spaces.sets import resize


def encode(mask: Any, declared: ActionSpace, choices: Any, action: ActionSpace, xp: Any) -> Any:
    """`Spaces.encode_mask`. The env's mask is of `declared`, which the agent has as `action`."""
    size = sum(declared.sizes)
    try:
        flat = flatten(mask, declared, xp)
    except (ValueError, TypeError, KeyError, IndexError) as error:
        raise UsageError(f"The action mask does not fit {action}: {error}") from None
    if flat.shape[-1:] != (size,):
        raise UsageError(
            f"An action mask for {action} needs {size} entries, one per choice of "
            f"each dimension, but has the shape {list(flat.shape)}."
        )
    if xp is np and (flat.dtype.kind not in "biuf" or not (flat >= 0).all()):
        raise UsageError(
            f"An action mask holds 1 for a legal choice and 0 for any other, not {flat}."
        )
    if levels := choices.sum() - size:  # Those of `env.action_bins` are all legal.
        flat = xp.concatenate([flat, xp.ones((*flat.shape[:-1], levels), flat.dtype)], axis=-1)
    positions = np.cumsum(choices).reshape(choices.shape) - 1
    return (flat[..., positions] != 0) & choices


def flatten(mask: Any, space: ActionSpace, xp: Any) -> Any:
    """`[..., every choice of every dimension]`. Raises if the mask's parts do not fit the space."""
    if isinstance(mask, np.ndarray) and mask.dtype == object:
        mask = tuple(mask)
    if isinstance(space, Joint):
        return _joint(mask, space.declared, xp)
    if isinstance(space, Parts) and _has_one_per_part(mask, space):
        keys: Any = space.keys if isinstance(mask, dict) else range(len(mask))
        parts: Any = zip(keys or (), space.parts, strict=True)
        flat = [
            # None leaves a part unmasked, as in Gymnasium's `sample`.
            np.ones(sum(part.sizes), bool) if mask[key] is None else flatten(mask[key], part, xp)
            for key, part in parts
            if part.sizes
        ]
        batch = np.broadcast_shapes(*(each.shape[:-1] for each in flat))
        return xp.concatenate([xp.broadcast_to(x, (*batch, x.shape[-1])) for x in flat], axis=-1)
    if isinstance(mask, set | frozenset) and isinstance(space, Choices) and not space.shape:
        actions = range(space.starts[0], space.starts[0] + space.sizes[0])
        if not all(action in actions for action in mask):
            raise ValueError("it holds an action outside the space")
        return np.array([action in mask for action in actions])
    arrays = [xp.asarray(array) for array in _arrays(mask)]
    if isinstance(space, Choices) and space.picks and len(arrays) == len(space.sizes):
        # A mask of rows may be as long as the set is now.
        fits = zip(arrays, space.sizes, space.picks, strict=True)
        arrays = [x if rows is None else resize(x, -1, size) for x, size, rows in fits]
    lengths = tuple(array.shape[-1] for array in arrays)
    if len(arrays) == 1:
        return _without_padding(arrays[0], space)
    if lengths == (max(space.sizes),) * len(space.sizes):
        return _without_padding(xp.stack(arrays, axis=-2), space)
    if lengths != space.sizes:
        raise ValueError(f"its arrays have the lengths {list(lengths)}")
    return xp.concatenate(arrays, axis=-1)


def _joint(mask: Any, space: Choices, xp: Any) -> Any:
    """From a flag for each combination, in the shape `nvec` or flat, or from each dimension's."""
    sizes, count = space.sizes, math.prod(space.sizes)
    array: Any = None if isinstance(mask, tuple) else xp.asarray(mask)
    if array is not None and array.ndim >= len(sizes):
        for axis, rows in enumerate(space.picks, -len(sizes)):
            is_flat = array.shape[-1] == count != sizes[-1]
            array = array if rows is None or is_flat else resize(array, axis, sizes[axis])
        if array.shape[-len(sizes) :] == sizes:
            return array.reshape(*array.shape[: -len(sizes)], count)
    if array is not None and array.shape[-1:] == (count,):
        return array
    if (flat := flatten(mask, space, xp)).shape[-1] != sum(sizes):
        raise ValueError(f"a joint mask must have the shape {list(sizes)}")
    combined = all_combinations(xp.split(flat != 0, np.cumsum(sizes)[:-1], axis=-1))
    return combined.reshape(*flat.shape[:-1], count)


def _has_one_per_part(mask: Any, space: Parts) -> bool:
    if isinstance(mask, tuple | list):
        if len(mask) != len(space.parts) or _is_number(mask[0]):
            return False
        parts: tuple[Any, ...] = space.parts
        # A Box has None, so an array in its place is that of a discrete dimension.
        of_boxes = [entry for entry, part in zip(mask, parts, strict=True) if not part.sizes]
        return all(entry is None or isinstance(entry, tuple | dict) for entry in of_boxes)
    return isinstance(mask, dict)


def _arrays(mask: Any) -> Iterator[Any]:
    """The arrays within nested tuples. A sequence of plain numbers counts as an array."""
    if isinstance(mask, tuple | list) and not _is_number(mask[0]):
        for entry in mask:
            yield from _arrays(entry)
    else:
        yield mask


def _without_padding(array: Any, space: ActionSpace) -> Any:
    """An array with a row for each dimension, as long as the largest, has its rows joined."""
    sizes = np.array(space.sizes)
    layouts = (space.shape, sizes.shape) if isinstance(space, Choices) else (sizes.shape,)
    for rows in layouts if len(sizes) > 1 else ():
        if array.shape[-len(rows) - 1 :] == (*rows, sizes.max()):
            joined = array.reshape(*array.shape[: -len(rows) - 1], -1)
            return joined[..., np.flatnonzero(np.arange(sizes.max()) < sizes[:, None])]
    return array


def _is_number(value: Any) -> bool:
    return np.isscalar(value) or getattr(value, "shape", None) == ()
