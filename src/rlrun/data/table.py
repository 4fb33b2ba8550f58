"""Logs with a row for each step, as transitions."""

import itertools
import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlrun.core import trees
from rlrun.core.types import Obs, Transition
from rlrun.data import teams
from rlrun.data.columns import Table
from rlrun.data.entries import Entry, entries_of, keys_of, next_entries, place
from rlrun.data.episodes import sort_into_episodes
from rlrun.data.roles import spelling
from rlrun.spaces.kinds import Box, Choices, Continuous, Parts, nest
from rlrun.spaces.leaves import Leaf
from rlrun.spaces.precision import erased_changes
from rlrun.spaces.signature import Spaces

log = logging.getLogger(__name__)

MOST_CHOICES = 1000
"""Whole numbers of a wider range are taken for a continuous action."""


def table_spaces(path: Path, columns: Mapping[str, Any]) -> Spaces:
    """The observation is one vector. An action's range is the one in the data."""
    table = Table(path, columns, {}, for_cloning=True)
    names = tuple(entry.name for entry in entries_of(table, "obs", needed=False))
    masks = sum(table.numbers(name, needed=False).shape[1] for name in table.roles["mask"])
    entries = entries_of(table, "action")
    parts = {
        column: _range_of(list(own))
        for column, own in itertools.groupby(entries, lambda entry: entry.column)
    }
    action: Any = Parts(tuple(parts.values()), tuple(parts))
    if len({type(part) for part in parts.values()}) == 1:
        action = _range_of(entries)
    is_discrete = isinstance(action, Choices) and not action.shape
    if is_discrete and action.starts[0] >= 0 and masks > action.sizes[0]:
        action = Choices((masks,), (0,), (), names=action.names)
    return Spaces(Box((len(names),), names=names), action, masked=bool(masks))


def read_table(
    path: Path,
    columns: Mapping[str, Any],
    spaces: Spaces,
    for_cloning: bool,
    whole_episodes: bool = False,
) -> Transition:
    """A clone needs no rewards, no next observations and no reason for an episode's end.

    With `whole_episodes` no row is dropped, and `extras` says which have a next observation.
    """
    declared, of_agents = spaces.unshaped().action, teams.outcome_columns(spaces)
    keys = {"obs": keys_of(spaces.obs), "action": keys_of(declared)}
    table = Table(path, columns, keys, for_cloning)
    terminated, is_last = sort_into_episodes(table, for_cloning)
    entries = entries_of(table, "obs")
    seen = _values(table, "obs", entries, spaces.obs)
    obs = Obs(_encoded(seen, spaces), _masks(table, "mask", spaces, seen))
    following = np.where(is_last, 0, 1) + np.arange(len(is_last))
    next_obs = trees.each(lambda leaf: leaf[following], obs)
    if table.roles["next_obs"]:
        later = next_entries(table, entries, spaces.obs, needed=~terminated)
        seen = _values(table, "next_obs", later, spaces.obs, needed=~terminated)
        given = _encoded(seen, spaces)
        # Rows may be single transitions in any order, and no window may run across a gap.
        leaves = (trees.by_name(value).values() for value in (given, next_obs.value))
        for ours, theirs in zip(*leaves, strict=True):
            is_gap = (ours != theirs).reshape(len(ours), -1).any(axis=1) & ~is_last
            if whole_episodes:
                reason = "is not the next row's observation, and an estimate needs whole episodes"
                table.refuse_where(is_gap, table.roles["next_obs"][0], reason)
            is_last |= is_gap
        mask = _masks(table, "next_mask", spaces, seen, needed=is_last & ~terminated)
        if mask is not None:
            mask = np.where(is_last[:, None, None], spaces.never_empty(mask), next_obs.mask)
        next_obs = Obs(given, mask)
    action = spaces.action.encode(_values(table, "action", entries_of(table, "action"), declared))
    action = teams.without_idle_actions(spaces, obs, action)
    if obs.mask is not None or spaces.picked:
        legal = np.take_along_axis(spaces.legal(obs), spaces.split(action)[0][..., None], axis=-1)
        is_masked = np.asarray(~legal.all(axis=(1, 2)))
        table.refuse_where(is_masked, table.roles["action"][0], "is masked in its row")
    if not for_cloning:
        table.require("reward")
    outcome: Any = (table.single("reward").astype(np.float32), terminated, is_last)
    duration = _durations(table, spaces.duration, terminated) if spaces.duration else None
    steps = Transition(obs, action, None, next_obs, *outcome, duration=duration)
    steps = teams.with_agent_outcomes(spaces, steps, _agent_outcomes(table, of_agents))
    _report(table, entries, spaces)
    if table.roles["next_obs"] or for_cloning:
        return steps
    # The last row of an episode that was cut short only shows where the step before it led.
    is_open = is_last & ~terminated
    if whole_episodes:
        return steps._replace(extras=~is_open)
    if is_open.all():
        raise table.error("no row has a next observation. Add next_obs columns")
    _report_lone_rows(table, is_open & np.roll(is_last, 1))
    steps = steps._replace(truncated=is_last | is_open[following])
    return trees.each(lambda leaf: leaf[~is_open], steps)


def _durations(table: Table, key: str, terminated: NDArray[np.bool_]) -> Any:
    wanted = (spelling(key), spelling(f"info_{key}"))
    if not (names := [name for name in table.columns if spelling(name) in wanted]):
        raise table.error(f"it has no column {key!r} for the time of each step (env.duration)")
    table.roles["duration"] = names[:1]
    duration = np.where(terminated, 1, table.numbers(names[0], ~terminated)[:, 0])
    table.refuse_where(duration < 0, names[0], "is a negative time")
    return duration.astype(np.float32)


def _agent_outcomes(table: Table, names: list[str]) -> Any:
    """`[row, field, agent]`, or None if the table has no such columns."""
    if not any(name in table.columns for name in names):
        return None
    if missing := [name for name in names if name not in table.columns]:
        raise table.error(f"it has some of the agents' own outcomes, but no column {missing[0]!r}")
    table.roles["agents"] = names
    values = np.stack([table.numbers(name)[:, 0] for name in names], axis=1)
    return values.reshape(len(values), len(teams.OUTCOME_FIELDS), -1)


def _report(table: Table, obs: list[Entry], spaces: Spaces) -> None:
    """Each column's role, in a record that `rlrun check` knows by its `roles`."""
    used = {name for names in table.roles.values() for name in names}
    roles = {role: table.roles[role] for role in ("obs", "action", *table.roles)}
    roles["not used"] = [name for name in table.columns if name and name not in used]
    found = []
    for role, names in roles.items():
        if role in ("obs", "action") and len(names) > 1:
            space = spaces.obs if role == "obs" else spaces.action
            is_rearranged = isinstance(space, Parts) or (role == "obs" and spaces.columns)
            role += " (by name)" if keys_of(space) and is_rearranged else " (in order)"
        if names:
            found.append(f"{role}: {_briefly(names)}")
    log.warning(f"The columns of {table.path} are {'; '.join(found)}.", extra={"roles": found})
    for entry in obs:
        if step := float(erased_changes(entry.values)):
            log.warning(
                f"The column {entry.column!r} of {table.path} is near "
                f"{np.abs(entry.values).max():.3g}, where float32 erases changes below about "
                f"{step:.2g}, also with env.normalize_obs. Subtract its usual value in the table."
            )


def _report_lone_rows(table: Table, is_lone: NDArray[np.bool_]) -> None:
    """Nothing is learnt from these, and the cause may be a mistyped episode."""
    if is_lone.any() and (names := table.roles["episode"]):
        row = int(is_lone.argmax())
        log.warning(
            f"Row {table.row_numbers[table.rows[row]]} of {table.path} is left out, since its "
            f"episode {table.cell(names[0], row)!r:.200} has no other row and does not terminate. "
            f"Such rows: {is_lone.sum():,}."
        )


def _briefly(names: list[str]) -> str:
    runs = (list(run) for _, run in itertools.groupby(names, lambda n: re.sub(r"\d+", "", n)))
    return ", ".join(f"{run[0]} to {run[-1]}" if len(run) > 12 else ", ".join(run) for run in runs)


def _encoded(values: Any, spaces: Spaces) -> Any:
    padded = spaces.padded(values)
    return spaces.build(lambda leaf: leaf.space.encode(leaf.pick(padded)))


def _values(table: Table, role: str, entries: list[Entry], space: Any, needed: Any = True) -> Any:
    """A role's entries in the env's form. Its columns are put in the order that they fill it in."""
    placed = place(table, role, entries, space)
    table.roles[role] = list(dict.fromkeys(e.column for each in placed.values() for e in each))

    def array_for(path: Any, part: Any) -> Any:
        array = np.stack([entry.values for entry in placed[path]], axis=1).reshape(-1, *part.shape)
        array = np.where(np.isfinite(array), array, getattr(part, "starts", (0,))[0])
        is_outside = _outside(part, array).reshape(len(array), -1)
        for entry, is_bad in zip(placed[path], is_outside.T, strict=True):
            table.refuse_where(is_bad & needed, entry.column, f"is not in {part}")
        return array

    return nest(space, array_for)


def _outside(space: Any, array: NDArray[Any]) -> Any:
    if isinstance(space, Continuous):
        return (np.abs(space.encode(array)) > 1 + 1e-4) & space.has_bounds()
    outside = Leaf((), space).outside(array, np)
    if isinstance(space, Choices):
        return outside | (array % 1 != 0)
    return np.zeros(array.shape, bool) if outside is None else outside


def _masks(table: Table, role: str, spaces: Spaces, observed: Any, needed: Any = True) -> Any:
    """Where none were logged, every choice counts as legal."""
    if not spaces.masked:
        table.roles[role] = []
        return None
    if not table.roles[role]:
        if (within := spaces.mask_within(observed)) is not None:
            return spaces.encode_mask(within)
        return np.tile(spaces.choices, (len(table.rows), 1, 1))
    flat = np.hstack([table.numbers(name, needed) for name in table.roles[role]])
    if flat.shape[1] != (wanted := spaces.mask_size):
        raise table.error(f"its masks have {flat.shape[1]} entries, and there are {wanted} choices")
    return spaces.encode_mask(np.nan_to_num(flat, nan=1)[:, None])[:, 0]


def _range_of(entries: list[Entry]) -> Choices | Continuous:
    values = np.stack([entry.values for entry in entries], axis=1)
    low, high, names = values.min(axis=0), values.max(axis=0), tuple(e.name for e in entries)
    if (values % 1).any() or (high - low).max() >= MOST_CHOICES:
        return Continuous(tuple(low.tolist()), tuple(high.tolist()), low.shape, names=names)
    sizes, starts = (tuple(map(int, each)) for each in (high - low + 1, low))
    return Choices(sizes, starts, low.shape if len(low) > 1 else (), names=names)
