"""A network for each agent of a team, as one network over all their action dimensions."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rlrun.core import trees
from rlrun.core.types import Key, Memory, Obs, PyTree
from rlrun.networks import value_scale
from rlrun.networks.heads import Head, NextCarry
from rlrun.networks.network import as_network
from rlrun.ops.distributions import IMPOSSIBLE, Categorical, Gaussian, combined, separated
from rlrun.spaces.kinds import Choices, Parts, map_arrays
from rlrun.spaces.leaves import Leaf
from rlrun.spaces.pointers import largest, with_choices
from rlrun.spaces.sets import resize
from rlrun.spaces.signature import Spaces
from rlrun.spaces.team import Team

CENTRAL_CRITIC = "central_critic"
"""The `carry_name` of a network that reads the global state besides its agent's observation."""

OWN, ID = "own", "id"


class Group(NamedTuple):
    """Agents that share a network. Its batch holds all rows of the first, then of the second."""

    name: str
    agents: tuple[int, ...]
    spaces: Spaces


@dataclasses.dataclass(frozen=True)
class TeamNetwork:
    """Has the methods of `head`, which it applies to each agent's own observation.

    Q-values, actions and distributions are joined along the action's dimensions, and a state value
    becomes `[batch, agent]`.

    Attributes:
        own_scales: Each agent's values are normalised apart, as they are of its own return.
    """

    head: Head
    own_scales: bool = False

    @property
    def team(self) -> Team:
        return Team.of(self.head.spaces)

    def init_params(self, key: Key) -> PyTree:
        networks, params = list(self._networks()), {}
        keys = jax.random.split(key, len(networks)) if len(networks) > 1 else [key]
        for (group, head), own_key in zip(networks, keys, strict=True):
            params[group.name] = head.init_params(own_key)
            params[group.name].pop(value_scale.KEY, None)
        shape = (len(self.team.names),) if self.own_scales else ()
        return value_scale.with_moments(params, shape) if self.head.normalize_value else params

    def forward(self, params: PyTree, obs: Obs, key: Key | None = None, train: bool = False) -> Any:
        outputs = self._each(functools.partial(Head.forward, key=key, train=train), params, obs)
        if not isinstance(outputs[0], Array):
            return self._joint_distribution(outputs)
        if outputs[0].ndim == 1:
            return value_scale.denormalize(params, jnp.stack(outputs, axis=1))
        if outputs[0].ndim == 2:
            return jnp.concatenate(outputs, axis=1)
        by_head = value_scale.of_agents(params, self.team.owners[:, None])
        return value_scale.denormalize(by_head, self._heads(outputs, 0))

    def update_state(self, params: PyTree, obs: Obs) -> PyTree:
        return params | {
            group.name: head.update_state(params[group.name], self._view(group, obs))
            for group, head in self._networks()
        }

    def of(self, params: PyTree, obs: Obs) -> PyTree:
        """For a `NextCarry`: carries `[batch, agent, ...]`."""
        return trees.each(lambda *x: jnp.stack(x, axis=1), *self._each(NextCarry.of, params, obs))

    def _networks(self) -> Iterator[tuple[Group, Head]]:
        share, is_central = (
            as_network(self.head.model).share,
            self.head.carry_name == CENTRAL_CRITIC,
        )
        for group in _groups(self.head.spaces, share, is_central):
            yield group, self.head.clone(spaces=group.spaces)

    def _each(self, apply: Callable[..., Any], params: PyTree, obs: Obs) -> list[Any]:
        """What `apply(head, params, obs)` gives for each agent."""
        outputs, count = {}, obs.count
        for group, head in self._networks():
            rows = _with_std_per_row(apply(head, params[group.name], self._view(group, obs)))
            for place, agent in enumerate(group.agents):
                own = slice(place * count, (place + 1) * count)
                outputs[agent] = trees.each(lambda leaf, own=own: leaf[own], rows)
        return [outputs[agent] for agent in sorted(outputs)]

    def _view(self, group: Group, obs: Obs) -> Obs:
        """The group's batch."""
        team, spaces, count, name = self.team, group.spaces, obs.count, self.head.carry_name

        def rows(of_agent: Callable[[int], Any]) -> Any:
            return trees.each(lambda *parts: jnp.concatenate(parts), *map(of_agent, group.agents))

        def array_for(leaf: Leaf) -> Any:
            if leaf.path[0] == ID:
                return np.arange(len(group.agents)).repeat(count)[:, None]
            own = leaf._replace(path=leaf.path[1:])
            return rows(
                lambda n: obs.value[team.name_of(n, own) if leaf.path[0] == OWN else leaf.name]
            )

        def mask_of(agent: int) -> Array:
            mask = _take(obs.mask, team.choice_dims(agent))
            return mask if spaces.picked else resize(mask, -1, spaces.choices.shape[1])

        def memory_of(agent: int, memory: Memory) -> Memory:
            def own_column(array: Array) -> Array:
                """Agents that bootstrap from different steps each have a column."""
                return array[:, agent] if array.ndim > 1 else array

            action, dtype = memory.action, spaces.blank_action().dtype
            carry = memory.carry and {name: memory.carry[name]}
            own = memory._replace(
                carry=trees.each(lambda leaf: leaf[:, agent], carry),
                action=None if action is None else _take(action, team.dims(agent)).astype(dtype),
                reward=jax.tree.map(own_column, memory.reward),
            )
            if memory.history is None:
                return own
            before = group.agents.index(agent) * memory.history.count
            return own._replace(history=None, index=own_column(memory.index) + before)

        memory = obs.memory and rows(functools.partial(memory_of, memory=obs.memory))
        if memory and obs.memory and obs.memory.history:
            memory = memory._replace(history=self._view(group, obs.memory.history))
        mask = rows(mask_of) if obs.mask is not None and spaces.discrete_dims else None
        return Obs(spaces.build(array_for), mask, memory=memory)

    def _joint_distribution(self, outputs: Sequence[Any]) -> Any:
        categoricals, gaussians = zip(*map(separated, outputs), strict=True)
        discrete = continuous = None
        if any(categoricals):
            log_probs = [each and each.log_probs for each in categoricals]
            discrete = Categorical(self._heads(log_probs, IMPOSSIBLE))
        if any(gaussians):
            continuous = trees.each(lambda *x: jnp.concatenate(x, axis=1), *filter(None, gaussians))
        return combined(discrete, continuous)

    def _heads(self, outputs: Sequence[Any], padding: float) -> Array:
        """Each agent's `[batch, dim, choice]` or None, as one such array."""
        widths = (each.shape[2] for each in outputs if each is not None)
        width = largest(self.head.spaces.choices.shape[1], *widths)
        padded = [
            jnp.pad(x, ((0, 0), (0, 0), (0, width - x.shape[2])), constant_values=padding)
            for x in outputs
            if x is not None
        ]
        dims = np.concatenate([self.team.choice_dims(agent) for agent in range(len(outputs))])
        return _take(jnp.concatenate(padded, axis=1), np.argsort(dims))


def for_each_agent(head: Head) -> Any:
    """`head`, or for a team one that each agent has to itself."""
    return TeamNetwork(head) if head.spaces.agents else head


@functools.cache
def _groups(spaces: Spaces, share: bool, is_central: bool) -> list[Group]:
    team, alike = Team.of(spaces), dict[Any, list[int]]()
    for agent, member in enumerate(team.members):
        alike.setdefault(member if share else agent, []).append(agent)
    groups = []
    for agents in alike.values():
        member = team.members[agents[0]]
        seen = {OWN: member.obs, **(team.central if is_central else {})}
        seen |= {ID: Choices.of(len(agents))} if len(agents) > 1 else {}
        action = map_arrays(_pointing_into_own, member.action)
        inputs = Spaces(Parts(tuple(seen.values()), tuple(seen)), action, member.masked)
        groups.append(Group(f"agent_{agents[0]}", tuple(agents), inputs))
    return groups


def _pointing_into_own(part: Any) -> Any:
    if not (picks := getattr(getattr(part, "declared", part), "picks", ())):
        return part
    return with_choices(part, picks=tuple(None if x is None else (OWN, *x) for x in picks))


def _with_std_per_row(output: Any) -> Any:
    def spread(node: Any) -> Any:
        if not isinstance(node, Gaussian):
            return node
        return Gaussian(node.mean, jnp.broadcast_to(node.log_std, node.mean.shape))

    return jax.tree.map(spread, output, is_leaf=lambda node: isinstance(node, Gaussian))


def _take(array: Array, dims: Any) -> Array:
    """`array[:, dims]`, as a slice where that does."""
    is_range = (np.diff(dims) == 1).all()
    return array[:, dims[0] : dims[-1] + 1] if is_range else array[:, dims]
