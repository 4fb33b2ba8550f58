"""`env.entities` and `env.picks`, and giving an env's sets another size."""

import functools
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeVar

from msgspec.structs import replace

from rlrun.core.errors import RunError, UsageError, unknown_name
from rlrun.spaces.kinds import Box, Choices, Joint, Path, arrays_of, map_with_paths
from rlrun.spaces.leaves import AGENTS, Leaf
from rlrun.spaces.pointers import with_choices
from rlrun.spaces.sets import SUFFIXES, Set, Sizes, TooManyRows, name_of
from rlrun.spaces.signature import MASK_KEY, Spaces

Picks = str | Mapping[Any, str] | None

MOST_ROWS, MOST_COMBINATIONS = 100_000, 2**20

T = TypeVar("T")


def with_sets(spaces: Spaces, entities: Sequence[str], picks: Picks) -> Spaces:
    """A padded Box that is picked from is a set, whether or not `entities` names it."""
    is_team, picked = bool(spaces.agents), picks.values() if isinstance(picks, Mapping) else [picks]
    wanted = {*entities, *filter(None, picked)} - {each.name for each in spaces.sets}
    if not (wanted or picks):
        return spaces
    boxes = {name_of(x.path, is_team) for x in spaces.leaves if isinstance(x.space, Box)}
    boxes -= {name_of(leaf.path, is_team) for leaf in spaces.row_masks}
    if unknown := wanted - boxes:
        raise unknown_name("set", min(unknown), {*boxes, *(each.name for each in spaces.sets)})

    def marked(path: Path, part: Any) -> Any:
        if picks and path[-1:] == (MASK_KEY,):  # As an input, it would give the rows an order.
            return None
        if name_of(path, is_team) not in wanted:
            return part
        return replace(part, is_set=True, stack=1, scale=part.scale if part.dtype == "uint8" else 1)

    spaces = replace(spaces, obs=map_with_paths(marked, spaces.obs))
    for each in spaces.sets:
        _check_arrays(each)
    return with_room(_with_pointers(spaces, picks), {}) if picks else spaces


def with_joint_masks(spaces: Spaces, owners: Collection[Path]) -> Spaces:
    """`owners` are the paths within the action: `()`, or for an agent of a team its name."""
    parts = dict(arrays_of(spaces.action))
    for path in owners:
        if not (isinstance(part := parts.get(path), Choices) and len(part.shape) == 1):
            raise UsageError(f"A joint mask needs a MultiDiscrete action, not {spaces.action}.")
        if math.prod(part.sizes) > MOST_COMBINATIONS:
            raise UsageError(f"A joint mask has at most {MOST_COMBINATIONS:,} combinations.")
    action = map_with_paths(lambda path, x: Joint(x) if path in owners else x, spaces.action)
    return replace(spaces, action=action, masked=True) if owners else spaces


def sizes_of(spaces: Spaces) -> Sizes:
    """Those of the sets that can grow."""
    return {spaces.size_names[leaf]: leaf.space.shape[0] for leaf in spaces.ragged}


def with_room(spaces: Spaces, needed: Sizes, spare: float = 1) -> Spaces:
    """For at least so many rows, and `spare` times that where they do not fit yet."""
    sizes, most = sizes_of(spaces), dict[str, int]()
    for name, size in needed.items():
        if size > MOST_ROWS:
            raise UsageError(f"The set {name} has {size:,} rows. The limit is {MOST_ROWS:,}.")
        if size > sizes.get(name, size):
            sizes[name] = math.ceil(spare * size)
    for dim in spaces.axes:
        for size, path in dim:
            if path is not None and (name := spaces.picked[path].name) in sizes:
                most[name] = min(most.get(name, size), size)
                if needed.get(name, 0) > size:
                    raise UsageError(
                        f"The set {name} has {needed[name]:,} rows, and the action can pick only "
                        f"among {size:,}. Declare an action with as many choices as it can have."
                    )
                # The number of a combination depends on the sizes, so those must never change.
                sizes[name] = size if len(dim) > 1 or 2 * sizes[name] > size else sizes[name]
    sizes |= {name: min(sizes[name], size) for name, size in most.items()}
    return replace(spaces, obs=resized(spaces, sizes).obs)


def resized(spaces: Spaces, sizes: Sizes) -> Spaces:
    """With these numbers of rows, and as many choices in each pointer."""
    return _resized(spaces, tuple(sizes.items())) if sizes else spaces


def making_room(spaces: Spaces, work: Callable[[Spaces], T]) -> T:
    """Do the work again with larger sets, for as long as it meets some that do not fit."""
    while True:
        try:
            return work(spaces)
        except TooManyRows as error:
            if (larger := with_room(spaces, error.sizes, spare=1.5)) == spaces:
                raise
            spaces = larger


def is_among(leaf: Leaf, keys: Collection[str]) -> bool:
    """Whether it lies under one of these keys, or belongs to a set that does."""
    return any(f"{key}{end}" in map(str, leaf.path) for key in keys for end in ("", *SUFFIXES))


def advice_on_picks(spaces: Spaces) -> str:
    """Empty unless a set or a table has the size of an action that picks nothing yet."""
    sizes, is_team = {axis.size for dim in spaces.axes for axis in dim}, bool(spaces.agents)
    names = [x.name for x in spaces.sets if sizes and (x.is_ragged or x.capacity in sizes)]
    tables = [x for x in spaces.leaves if len(x.space.shape) == 2 and x not in spaces.row_masks]
    names += [name_of(x.path, is_team) for x in tables if x.space.shape[0] in sizes]
    if spaces.picked or spaces.players or not names:
        return ""
    is_one_choice = sum(map(len, spaces.axes)) <= max(len(spaces.agents), 1)
    value = names[0] if is_one_choice else f"{{PART:{names[0]}}}"
    return f"If the action picks a row of {names[0]}, set env.picks={value}."


def with_advice_on_picks(error: RunError, spaces: Spaces) -> RunError:
    """An env that raises may have been given a row that its set does not have."""
    advice = advice_on_picks(spaces) if spaces.sets and error.trace else ""
    return RunError(f"{error}\n{advice}", error.trace) if advice else error


@functools.lru_cache(maxsize=256)
def _resized(spaces: Spaces, pairs: tuple[tuple[str, int], ...]) -> Spaces:
    sizes = dict(pairs)
    rows = {leaf.path: sizes[name] for leaf, name in spaces.size_names.items() if name in sizes}

    def with_rows(path: Path, part: Any) -> Any:
        if path not in rows or (path and part.shape[0] == rows[path]):
            return part
        if isinstance(part, Choices):  # A mask.
            return Choices.of((2,) * rows[path])
        return replace(part, shape=(rows[path], *part.shape[1:]))

    def with_sizes(path: Path, part: Any) -> Any:
        own, prefix = getattr(part, "declared", part), (AGENTS, path[0]) if spaces.agents else ()
        if not getattr(own, "picks", ()):
            return part
        fitted = (
            size if picks is None else rows.get((*prefix, *picks), size)
            for size, picks in zip(own.sizes, own.picks, strict=True)
        )
        return with_choices(part, sizes=tuple(fitted))

    obs, action = map_with_paths(with_rows, spaces.obs), map_with_paths(with_sizes, spaces.action)
    return replace(spaces, obs=obs, action=action)


def _check_arrays(found: Set) -> None:
    if not found.rows.space.shape:
        raise UsageError(f"The set {found.name} needs an axis of rows, and is {found.rows.space}.")
    if found.links and found.links.space.shape[1:] != (2,):
        raise UsageError(f"The observation{found.links.name} must be a Box of [edge, 2].")
    for leaf, name, mask in found.leaves():
        first = found.rows if name == found.name else found.links
        if first is None:
            raise UsageError(f"The observation{leaf.name} needs {found.name}_edge_links beside it.")
        count = first.space.shape[0]
        if leaf.space.shape[: None if leaf is mask else 1] != (count,):
            raise UsageError(
                f"The observation{leaf.name} is {leaf.space}, and needs one entry for each of the "
                f"{count} rows of {first.name}."
            )


def _with_pointers(spaces: Spaces, picks: Picks) -> Spaces:
    given, used = dict(picks) if isinstance(picks, Mapping) else {"": picks}, list[str]()
    given, names = {str(key): name for key, name in given.items()}, list[str]()

    def pointing(path: Path, part: Any) -> Any:
        own, prefix = getattr(part, "declared", part), (AGENTS, path[0]) if spaces.agents else ()
        if not isinstance(own, Choices):
            return part
        found, path = list[Path | None](), path[bool(prefix) :]
        sets = {x.name: x for x in spaces.sets if x.rows.path[: len(prefix)] == prefix}
        for dim, size in enumerate(own.sizes):
            keys = [".".join(map(str, each)) for each in ((*path, dim), path, ())]
            names.append(keys[0] if own.shape else keys[1])
            key = next((key for key in keys if key in given), None)
            if (rows := sets.get(given[key] or "") if key is not None else None) is None:
                found.append(None)
                continue
            if not rows.is_ragged and rows.capacity != size:
                raise UsageError(
                    f"env.picks needs as many choices as {rows.name} has rows, which is "
                    f"{rows.capacity}, and the action is {own}. Give any other choice, such as "
                    "waiting, a row of its own."
                )
            used.append(key or "")
            found.append(rows.rows.path[len(prefix) :])
        return with_choices(part, picks=tuple(found)) if set(found) != {None} else part

    action = map_with_paths(pointing, spaces.action)
    if "" in given and len(set(names)) != 1:
        ways = f"Name the part, as in env.picks={{{names[0]}:{picks}}}." if names else ""
        raise UsageError(f"env.picks={picks} needs one Discrete action, not {action}. {ways}")
    if unknown := given.keys() - set(used):
        raise unknown_name("part of the action", min(unknown), names)
    return replace(spaces, action=action)
