"""From the observations and masks that a user passes to a trained agent to a batch of `Obs`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from rlrun.core.errors import UsageError, unknown_name
from rlrun.core.types import Obs
from rlrun.spaces.kinds import Box, Parts
from rlrun.spaces.matching import position
from rlrun.spaces.signature import ALIVE, STATE, Leaf, Spaces, no_legal_choice
from rlrun.spaces.team import Team, with_mask_apart


class Inputs(NamedTuple):
    batch: Obs
    rows: int | slice
    """The index that removes the batch axis again, if there was none."""


def read_inputs(spaces: Spaces, obs: Any, mask: Any, use_mask: bool, state: Any = None) -> Inputs:
    if spaces.agents:
        return _of_team(Team.of(spaces), obs, mask, use_mask, state)
    if isinstance(spaces.obs, Box) and spaces.obs.names:
        obs = _by_name(spaces.obs.names, obs)
    if _is_list_of_observations(spaces, obs):
        obs = jax.tree.map(
            lambda *parts: np.stack(parts), *obs, is_leaf=lambda x: isinstance(x, list)
        )
    first = spaces.leaves[0]
    shape = np.shape(first.pick(obs))
    batched = len(shape) > len(first.space.shape)
    count = shape[0] if batched else 1

    def array_for(leaf: Leaf) -> Any:
        array = np.asarray(leaf.pick(obs))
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
    legal = _legal(spaces, mask, count) if use_mask and mask is not None else None
    return Inputs(Obs(value, legal), slice(None) if batched else 0)


def _of_team(team: Team, observations: Any, masks: Any, use_mask: bool, state: Any) -> Inputs:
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
        read[agent] = read_inputs(member, own, mask, use_mask)
    if len(counts := {len(jax.tree.leaves(each.batch)[0]) for each in read.values()}) > 1:
        raise UsageError(f"The agents' batches have different lengths: {sorted(counts)}.")
    (count,), rows = counts, next(iter(read.values())).rows
    value = spaces.build(lambda leaf: np.repeat(leaf.space.blank()[None], count, axis=0))
    legal = np.tile(spaces.choices, (count, 1, 1))
    for agent, (own, _) in read.items():
        member = team.members[agent]
        value |= {
            team.name_of(agent, leaf): member.array(own.value, leaf) for leaf in member.leaves
        }
        value[Leaf((ALIVE,), team.central[ALIVE]).name][:, agent] = 1
        if own.mask is not None:
            legal[:, team.choice_dims(agent), : own.mask.shape[-1]] = own.mask
    if state is not None and STATE in team.central:
        state_spaces = Spaces(Parts((team.central[STATE],), (STATE,)), spaces.action)
        value |= read_inputs(state_spaces, {STATE: state}, None, use_mask=False).batch.value
    if use_mask and masks is not None and not isinstance(masks, Mapping):
        return Inputs(Obs(value, _legal(spaces, masks, count)), rows)
    has_masks = any(each.batch.mask is not None for each in read.values())
    return Inputs(Obs(value, legal if has_masks else None), rows)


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
    if not (isinstance(space, Parts) and isinstance(obs, list) and obs):
        return False
    return bool(space.keys) or (isinstance(obs[0], tuple) and not isinstance(space.parts[0], Parts))


def _legal(spaces: Spaces, mask: Any, count: int) -> Any:
    if not spaces.discrete_dims:
        raise UsageError("A mask applies to discrete actions only.")
    # A list with a whole mask for each observation, unless it reads as one array per dimension.
    one_each = isinstance(mask, list) and len(mask) == count and not np.isscalar(mask[0])
    entries = sum(spaces.unshaped().action.sizes)
    if one_each and (isinstance(mask[0], tuple | dict | set) or np.size(mask[0]) == entries):
        legal = np.stack([spaces.encode_mask(entry) for entry in mask])
    else:
        legal = np.broadcast_to(spaces.encode_mask(mask), (count, *spaces.choices.shape))
    if len(empty := np.argwhere(~legal.any(axis=-1))):
        raise UsageError(f"{no_legal_choice(spaces, *empty[0])}.")
    return legal
