"""From the observations and masks that a user passes to a trained agent to a batch of `Obs`."""

import contextlib
import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from rlrun.actor import Actor
from rlrun.core.errors import UsageError, unknown_name
from rlrun.core.types import Obs
from rlrun.spaces.entities import is_among, resized, sizes_of
from rlrun.spaces.kinds import Box, Choices, Parts
from rlrun.spaces.leaves import ALIVE, STATE, Leaf
from rlrun.spaces.matching import position
from rlrun.spaces.pointers import Shapes, stacked, unstacked
from rlrun.spaces.sets import ROWS, Sizes, as_arrays, resize, sizes_in
from rlrun.spaces.signature import MASK_KEY, Spaces, no_legal_choice
from rlrun.spaces.team import Team, with_mask_apart

Hidden = tuple[str, ...]


class Inputs(NamedTuple):
    batch: Obs
    rows: int | slice
    """The index that removes the batch axis again, if there was none."""
    spaces: Spaces
    """With the sizes that the batch's sets are padded to."""


def read_inputs(
    spaces: Spaces, obs: Any, mask: Any, use_mask: bool, state: Any = None, hidden: Hidden = ()
) -> Inputs:
    """The `hidden` keys may be missing. Sets are padded to few sizes, as each one compiles."""
    read = functools.partial(
        _read, obs=obs, mask=mask, use_mask=use_mask, state=state, hidden=hidden
    )
    if not spaces.sets:
        return read(spaces)
    found, usual = _sizes(spaces, obs, state), sizes_of(spaces)
    usual |= {spaces.picked[x.picks].name: x.size for dim in spaces.axes for x in dim if x.picks}
    padded = found | {
        name: size if found.get(name, 0) <= size else 1 << (found[name] - 1).bit_length()
        for name, size in usual.items()
        if name in sizes_of(spaces)
    }
    try:
        return read(resized(spaces, padded))
    except UsageError:
        if not use_mask or padded == found:
            raise
    # A mask whose dimensions lie end to end may be as long as the sets are now.
    (batch, rows, exact), full = read(resized(spaces, found)), resized(spaces, padded)
    value = full.build(
        lambda x: (
            resize(full.array(batch.value, x), 1, x.space.shape[0])
            if x in full.row_masks
            else full.array(batch.value, x)
        )
    )
    legal = stacked(unstacked(batch.mask, _shapes(exact)), _shapes(full))
    return Inputs(Obs(value, legal), rows, full)


def _shapes(spaces: Spaces) -> Shapes:
    return [tuple(axis.size for axis in dim) for dim in spaces.axes]


def _sizes(spaces: Spaces, obs: Any, state: Any) -> Sizes:
    """The most rows that each set has anywhere in a batch or a team, and at least 1."""
    given = [(spaces, obs)]
    if spaces.agents and isinstance(obs, Mapping):
        members = dict(zip(spaces.agents, Team.of(spaces).members, strict=True))
        given = [
            (x, with_mask_apart(x, obs[name])[0]) for name, x in members.items() if name in obs
        ]
        given.append((spaces, {STATE: state} if state is not None else {}))
    found = Sizes()
    for own, each in given:
        for one in each if _is_list_of_observations(own, each) else [each]:
            for name, size in sizes_in(own.sets, as_arrays(own.obs, one)).items():
                found[name] = max(found.get(name, 1), size)
    return found


def _read(
    spaces: Spaces, obs: Any, mask: Any, use_mask: bool, state: Any, hidden: Hidden
) -> Inputs:
    if spaces.agents:
        return _of_team(Team.of(spaces), obs, mask, use_mask, state, hidden)
    if isinstance(spaces.obs, Box) and spaces.obs.names:
        obs = _by_name(spaces.obs.names, obs)
    if _is_list_of_observations(spaces, obs):
        if spaces.masked and mask is None and spaces.picked:
            masks = [spaces.mask_within(each) for each in obs]
            mask = None if masks[0] is None else masks
        obs = [_without_mask(spaces, spaces.padded(each)) for each in obs]
        obs = jax.tree.map(
            lambda *parts: np.stack(parts), *obs, is_leaf=lambda x: isinstance(x, list)
        )
    else:
        obs = spaces.padded(obs)
    first = next(leaf for leaf in spaces.leaves if not is_among(leaf, hidden))
    shape = np.shape(first.pick(obs))
    batched = len(shape) > len(first.space.shape)
    count = shape[0] if batched else 1

    def array_for(leaf: Leaf) -> Any:
        try:
            array = np.asarray(leaf.pick(obs))
        except UsageError:
            if not is_among(leaf, hidden):
                raise
            return np.repeat(leaf.space.blank()[None], count, axis=0)
        leaf.check_form(array.shape[batched:], array.dtype)
        with np.errstate(over="ignore"):
            encoded = leaf.encode(array := array.reshape(count, *leaf.space.shape))
        if not (is_finite := np.isfinite(encoded)).all():
            place = np.argwhere(~is_finite)[0]
            raise UsageError(
                f"The observation{leaf.name} holds {array[tuple(place)]} at "
                f"{place[1 - batched :].tolist()}, and an agent takes only finite float32 numbers."
            )
        return encoded

    value = spaces.build(array_for)
    mask = spaces.mask_within(obs) if mask is None and spaces.masked else mask
    legal = _legal(spaces, value, mask, count) if use_mask and mask is not None else None
    return Inputs(Obs(value, legal), slice(None) if batched else 0, spaces)


def _without_mask(spaces: Spaces, obs: Any) -> Any:
    """The masks of sets of different sizes cannot be stacked."""
    has_mask = spaces.picked and isinstance(obs, Mapping)
    return {key: part for key, part in obs.items() if key != MASK_KEY} if has_mask else obs


def _of_team(
    team: Team, observations: Any, masks: Any, use_mask: bool, state: Any, hidden: Hidden
) -> Inputs:
    """The agents that are not passed count as absent."""
    spaces, read = team.spaces, dict[int, Inputs]()
    if not (isinstance(observations, Mapping) and observations):
        raise UsageError(f"A team takes a dict of observations by agent: {list(team.names)}.")
    by_name = masks if isinstance(masks, Mapping) else {}
    for name, given in observations.items():
        if name not in team.names:
            raise unknown_name("agent", str(name), map(str, team.names))
        member = team.members[agent := team.names.index(name)]
        own, within = with_mask_apart(member, given)
        mask = by_name.get(name, within if member.masked else None)
        read[agent] = _read(member, own, mask, use_mask, None, hidden)
    if len(counts := {len(jax.tree.leaves(each.batch)[0]) for each in read.values()}) > 1:
        raise UsageError(f"The agents' batches have different lengths: {sorted(counts)}.")
    (count,), rows = counts, next(iter(read.values())).rows
    value = spaces.build(lambda leaf: np.repeat(leaf.space.blank()[None], count, axis=0))
    legal = np.tile(spaces.choices, (count, 1, 1))
    for agent, (own, *_) in read.items():
        member = team.members[agent]
        value |= {
            team.name_of(agent, leaf): member.array(own.value, leaf) for leaf in member.leaves
        }
        value[Leaf((ALIVE,), team.central[ALIVE]).name][:, agent] = 1
        if own.mask is not None:
            legal[:, team.choice_dims(agent), : own.mask.shape[-1]] = own.mask
    if state is not None and STATE in team.central:
        state_spaces = Spaces(Parts((team.central[STATE],), (STATE,)), Choices.of(1))
        value |= _read(state_spaces, {STATE: state}, None, False, None, ()).batch.value
    if use_mask and masks is not None and not isinstance(masks, Mapping):
        return Inputs(Obs(value, _legal(spaces, value, masks, count)), rows, spaces)
    has_masks = any(each.batch.mask is not None for each in read.values())
    return Inputs(Obs(value, legal if has_masks else None), rows, spaces)


def _by_name(names: tuple[str, ...], obs: Any) -> Any:
    """An agent that has learnt from a table also takes a row, or columns, by their names."""
    if isinstance(obs, list) and obs and hasattr(obs[0], "keys"):
        return [_by_name(names, row) for row in obs]
    if not hasattr(obs, "keys"):  # As a dict has, and a row or a frame of pandas.
        return obs
    entries = {}
    for key in obs.keys():  # noqa: SIM118 - a row of pandas iterates over its values
        values = np.asarray(obs[key])
        if position(f"{key}_0", names) is None or position(str(key), names) is not None:
            entries[str(key)] = values
        else:  # A column of lists.
            entries |= {f"{key}_{n}": each for n, each in enumerate(np.moveaxis(values, -1, 0))}
    places, columns = [position(name, list(entries)) for name in names], list(entries.values())
    if None in places:
        raise UsageError(f"The observation lacks '{names[places.index(None)]}', of {list(names)}.")
    return np.stack([columns[place] for place in places if place is not None], axis=-1)


def _is_list_of_observations(spaces: Spaces, obs: Any) -> bool:
    space = spaces.obs
    if isinstance(space, Parts) and space.ragged and isinstance(obs, list | np.ndarray):
        with contextlib.suppress(UsageError, IndexError):
            return bool(np.ndim(as_arrays(space, obs[0])[ROWS]) == 2)
        return False
    if not (isinstance(space, Parts) and isinstance(obs, list) and obs):
        return False
    return bool(space.keys) or (isinstance(obs[0], tuple) and not isinstance(space.parts[0], Parts))


def _legal(spaces: Spaces, value: Any, mask: Any, count: int) -> Any:
    if not spaces.discrete_dims:
        raise UsageError("A mask applies to discrete actions only.")
    # A list with a whole mask for each observation, unless it reads as one array per dimension.
    one_each = isinstance(mask, list) and len(mask) == count and not np.isscalar(mask[0])
    entries = spaces.mask_size
    is_whole = one_each and (
        isinstance(mask[0], tuple | dict | set)
        or np.size(mask[0]) == entries
        or (len(spaces.axes) == 1 and np.ndim(mask[0]) == len(spaces.axes[0]))
    )
    if is_whole:
        legal = np.stack([spaces.encode_mask(entry) for entry in mask])
    else:
        legal = np.broadcast_to(spaces.encode_mask(mask), (count, *spaces.choices.shape))
    legal = spaces.legal_in(value, legal)
    if len(empty := np.argwhere(~legal.any(axis=-1))):
        raise UsageError(f"{no_legal_choice(spaces, *empty[0])}.")
    return legal


def critic_only(agent: Actor) -> Hidden:
    return tuple(getattr(getattr(agent.learner, "model", None), "critic_only", ()))
