"""Converting between Gymnasium's spaces and rlrun's."""

from typing import Any

import gymnasium.spaces as gym
import numpy as np

from rlrun.core.errors import UsageError
from rlrun.spaces.kinds import ActionSpace, Box, Choices, Continuous, ObsSpace, Parts, Ragged
from rlrun.spaces.sets import padded_space, sets_in

MAX_CHOICES = 2**20
"""The most choices in one dimension. Each choice is an input or an output of the network."""


def read_obs_space(space: Any, stack: int = 1) -> ObsSpace:
    """`stack` is the depth of a frame stack that the env is known to apply to the whole space."""
    if isinstance(space, gym.Dict | gym.Tuple):
        return _parts(space, _obs_parts(space))
    if isinstance(space, gym.Sequence):
        return padded_space(Ragged(_row_space(space.feature_space)))
    if isinstance(space, gym.Graph):
        edge = None if space.edge_space is None else _row_space(space.edge_space)
        return padded_space(Ragged(_row_space(space.node_space), True, edge))
    if isinstance(space, gym.Box | gym.MultiBinary):
        if 0 in space.shape:
            raise UsageError(f"The observation space {space} is empty.")
        if isinstance(space, gym.MultiBinary):
            return Box(_ints(space.shape), "bool")
        box = Box(_ints(space.shape), str(space.dtype))
        top = float(np.abs([space.low.astype(float), space.high.astype(float)]).max())
        is_pixels = space.dtype == np.uint8 or (box.is_image and top <= 2**16)
        return Box(box.shape, box.dtype, 1 / max(top, 1) if is_pixels else 1.0, stack)
    return _choices(
        space, "observation", "Box, Discrete, MultiDiscrete, MultiBinary, Sequence, Graph"
    )


def read_action_space(space: Any) -> ActionSpace:
    if isinstance(space, gym.Box) and np.issubdtype(space.dtype, np.floating):
        low, high = (tuple(bound.ravel().tolist()) for bound in (space.low, space.high))
        return Continuous(low, high, _ints(space.shape), str(space.dtype))
    if isinstance(space, gym.Dict | gym.Tuple):
        return _parts(space, [read_action_space(part) for part in _children(space)])
    return _choices(space, "action", "Discrete, MultiDiscrete, MultiBinary, Box")


def to_gymnasium(space: ObsSpace | ActionSpace) -> gym.Space[Any]:
    """The space as an env declares it."""
    if isinstance(space, Parts):
        parts = [to_gymnasium(part) for part in space.parts]
        if space.keys:
            return gym.Dict(list(zip(space.keys, parts, strict=True)))  # type: ignore[arg-type]
        return gym.Tuple(parts)
    if isinstance(space, Box):
        top = {"bool": 1, "uint8": 255 if space.scale == 1 else round(1 / space.scale)}
        low = 0 if space.dtype in top else -np.inf
        return gym.Box(low, top.get(space.dtype, np.inf), space.shape, np.dtype(space.dtype).type)
    if isinstance(space, Continuous):
        lows, highs = (
            np.reshape(b, space.shape).astype(space.dtype) for b in (space.low, space.high)
        )
        return gym.Box(lows, highs, dtype=lows.dtype.type)
    if not isinstance(space, Choices):
        raise TypeError(f"No env declares {space}")
    if not space.shape:
        return gym.Discrete(space.sizes[0], start=space.starts[0])
    sizes, starts = (np.reshape(values, space.shape) for values in (space.sizes, space.starts))
    return gym.MultiDiscrete(sizes, np.dtype(space.dtype).type, start=starts)


def _row_space(space: Any) -> Any:
    if any(sets_in(row := read_obs_space(space))):
        raise UsageError(f"A set of sets, such as one of {space}, is not supported.")
    return row


def _obs_parts(space: gym.Dict | gym.Tuple) -> list[ObsSpace]:
    keys = list(space.keys() if isinstance(space, gym.Dict) else range(len(space)))
    parts, refused = {}, {}
    for key, part in zip(keys, _children(space), strict=True):
        try:
            parts[key] = read_obs_space(part)
        except UsageError as error:
            refused[key] = str(error).partition(" To drop it")[0]
    for key, reason in refused.items():
        kept = ",".join(map(str, parts))
        wrapper = f"env.wrappers='[{{_target_:FilterObservation,filter_keys:[{kept}]}}]'"
        advice = f" To drop it, add {wrapper}." if parts else ""
        raise UsageError(f"In the observation's key {key!r}: {reason}{advice}")
    return list(parts.values())


def _choices(space: Any, role: str, supported: str) -> Choices:
    sizes: Any
    starts: Any
    if isinstance(space, gym.Discrete):
        sizes, starts = space.n, space.start
    elif isinstance(space, gym.MultiDiscrete):
        sizes, starts = space.nvec, space.start
    elif isinstance(space, gym.MultiBinary):
        sizes, starts = np.full(space.shape, 2), np.zeros(space.shape)
    elif isinstance(space, gym.Box):  # Of integers: each is a choice within its bounds.
        sizes, starts = space.high.astype(float) - space.low + 1, space.low
    else:
        raise UsageError(
            f"The {role} space {type(space).__name__} is not supported. "
            f"Supported: Gymnasium's {supported}, and Dict and Tuple of them."
        )
    sizes, starts = _ints(sizes), _ints(starts)
    if not sizes or max(sizes) > MAX_CHOICES or max(map(abs, starts)) > 2**62:
        raise UsageError(
            f"The {role} space {space} needs 1 to {MAX_CHOICES:,} choices a dimension."
        )
    return Choices(sizes, starts, _ints(space.shape), str(space.dtype))


def _children(space: gym.Dict | gym.Tuple) -> list[Any]:
    return list(space.values() if isinstance(space, gym.Dict) else space)


def _parts(space: gym.Dict | gym.Tuple, parts: list[Any]) -> Parts:
    keys = tuple(space.keys()) if isinstance(space, gym.Dict) else None
    if not parts or not all(isinstance(key, str | int) for key in keys or ()):
        raise UsageError(f"The space {space} needs at least one part, and text or integer keys.")
    return Parts(tuple(parts), keys)


def _ints(values: Any) -> tuple[int, ...]:
    return tuple(int(value) for value in np.ravel(values))
