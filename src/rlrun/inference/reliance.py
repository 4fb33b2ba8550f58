"""Which observations a policy relies on: its permutation importance (Breiman 2001)."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rlrun.actor import Carry, Deployed
from rlrun.agent import Agent
from rlrun.core import trees
from rlrun.core.types import Obs, Transition
from rlrun.data import sources
from rlrun.data.recording import Recording
from rlrun.data.writing import arrays
from rlrun.inference.loading import LoadedRun
from rlrun.spaces.kinds import nest
from rlrun.spaces.leaves import Leaf
from rlrun.spaces.signature import Spaces

MOST_STEPS = 2000

OTHER_FLOAT = 0.1
"""A Box action counts as changed if it moves by more, where its range is from -1 to 1."""


def reliance(run: LoadedRun, episodes: Sequence[Recording]) -> dict[str, float]:
    """For each observed column: the share of actions that change if it has another step's value."""
    agent, spaces = run.setup.agent, run.spaces
    steps = trees.each(lambda leaf: leaf[:MOST_STEPS], sources.joined(episodes, spaces))
    order = np.random.default_rng(0).permutation(len(steps.reward))
    names, swapped = _columns(spaces)
    donors = trees.each(lambda leaf: leaf[order], steps.obs.value)
    actions = np.asarray(_actions(agent, run.deployed, steps, donors, swapped), float)
    if spaces.box:
        bounded = np.pad(spaces.box.has_bounds(), (spaces.discrete_dims, 0))
        actions = np.where(bounded, np.clip(actions, -1, 1), actions)
    changed = (np.abs(actions[:, 1:] - actions[:, :1]) > OTHER_FLOAT).any(axis=-1).mean(axis=0)
    return dict(sorted(zip(names, changed.tolist(), strict=True), key=lambda each: -each[1]))


def _shape_of_columns(spaces: Spaces, leaf: Leaf) -> tuple[int, ...]:
    """A feature of a set is one column for all its rows. Masks and links are none."""
    shape = leaf.space.blank().shape
    if leaf not in spaces.row_masks:
        return shape
    return (1, *shape[1:]) if any(leaf in (x.rows, x.edges) for x in spaces.sets) else (0,)


def _columns(spaces: Spaces) -> tuple[list[str], Any]:
    """Their names, and as an `Obs.value` of `[1 + column, ...]` the entries of none and of each."""
    shapes = {leaf.path: _shape_of_columns(spaces, leaf) for leaf in spaces.leaves}
    sizes = [math.prod(shape) for shape in shapes.values()]
    places = dict(
        zip(
            (x.path for x in spaces.leaves),
            np.split(np.arange(sum(sizes)), np.cumsum(sizes)),
            strict=False,
        )
    )
    columns = dict(arrays("obs", spaces.obs, nest(spaces.obs, lambda path, _: places[path][None])))

    def flags(leaf: Any) -> Any:
        variants = (np.zeros(0, int), *columns.values())
        found = [np.isin(places[leaf.path], entries) for entries in variants]
        shape = (len(variants), *leaf.space.blank().shape)
        if not places[leaf.path].size:
            return np.zeros(shape, bool)
        return np.broadcast_to(np.reshape(found, (-1, *shapes[leaf.path])), shape)

    return list(columns), spaces.build(flags)


@jax.jit
def _actions(
    agent: Agent, deployed: Deployed, steps: Transition, donors: Any, swapped: Any
) -> Array:
    """`[step, variant, dim]`. Any memory follows what was really done."""
    count = len(jax.tree.leaves(swapped)[0])
    blank = agent.initial_carry(count)

    def one(carry: Carry, inputs: tuple[Transition, Any]) -> tuple[Carry, Array]:
        step, donor = trees.repeat(inputs, count)
        obs = Obs(trees.each(jnp.where, swapped, donor, step.obs.value), step.obs.mask)
        action = agent.decide(deployed, carry, obs, None, None).action
        carry = agent.with_reward(agent.carry_after(deployed, carry, obs, step.action), step.reward)
        return trees.select_rows(step.terminated | step.truncated, blank, carry), action

    return jax.lax.scan(one, blank, (steps, donors))[1]
