"""Several agents as one: each owns a part of the observation and some dimensions of the action.

So policies, buffers and loops treat a team as they do a multi-discrete action. Env workers import
this module without JAX.
"""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlrun.spaces.kinds import Choices, Parts, action_parts, nest
from rlrun.spaces.leaves import AGENTS, ALIVE, STATE, Leaf
from rlrun.spaces.signature import MASK_KEY, Spaces

OUTCOMES_KEY = "rlrun_agents"
"""In a Python env's `info`, `[3, agent]`: each agent's reward, `terminated` and `truncated`."""


class Team:
    """What the `Spaces` of a team say about each agent.

    Attributes:
        names: The agents' names.
        members: Each agent's own spaces.
        owners: `[dim]`: the number of the agent that each dimension of the action belongs to.
        central: The parts of the observation that a central critic or a mixer reads, by their keys.
    """

    def __init__(self, spaces: Spaces) -> None:
        assert isinstance(spaces.obs, Parts) and isinstance(spaces.action, Parts)
        self.spaces, self.names, seen = spaces, spaces.agents, dict(spaces.obs.items())
        self.members = [
            Spaces(obs, action, spaces.masked and bool(action.sizes))
            for (_, obs), (_, action) in zip(
                seen[AGENTS].items(), spaces.action.items(), strict=True
            )
        ]
        self.owners = np.zeros(spaces.action_dims, int)
        for path, _, dims in action_parts(spaces.action):
            self.owners[dims] = self.names.index(path[0])
        self.central = {key: seen[key] for key in (STATE if STATE in seen else AGENTS, ALIVE)}
        self._alive = Leaf((ALIVE,), seen[ALIVE]).name

    @staticmethod
    @functools.cache
    def of(spaces: Spaces) -> "Team":
        return Team(spaces)

    def dims(self, agent: int) -> NDArray[Any]:
        """Where an agent's own action dimensions lie in the team's."""
        return np.flatnonzero(self.owners == agent)

    def choice_dims(self, agent: int) -> NDArray[Any]:
        return self.dims(agent)[: self.members[agent].discrete_dims]

    def name_of(self, agent: int, leaf: Leaf) -> str:
        """The entry of the team's `Obs.value` that holds a leaf of the agent's own observation."""
        return leaf._replace(path=(AGENTS, self.names[agent], *leaf.path)).name

    def owner_of(self, leaf: Leaf) -> int | None:
        """The agent that sees a leaf of the team's observation, or None."""
        return self.names.index(leaf.path[1]) if leaf.path[0] == AGENTS else None

    def alive(self, value: Any) -> Any:
        """`[..., agent]`: who acts on an `Obs.value`."""
        return value[self._alive] > 0

    def with_alive(self, value: Any, alive: Any) -> Any:
        """An `Obs.value` in which these agents act."""
        return value | {self._alive: alive.astype(value[self._alive].dtype)}

    def sum_by_agent(self, per_dim: Any) -> Any:
        """From `[..., dim]` to `[..., agent]`."""
        is_own = self.owners == np.arange(len(self.names))[:, None]
        return (per_dim[..., None, :] * is_own).sum(axis=-1)

    def with_choices_for_absent(self, mask: Any, alive: Any) -> Any:
        """An agent that does not act may have no legal choice, but a learner needs one."""
        is_absent = ~alive[self.owners[: self.spaces.discrete_dims], None]
        return mask | (self.spaces.never_empty(mask) & is_absent)


def blank_in(space: Any) -> Any:
    """A value in the env's form that stands in for an absent agent's observation or action."""

    def blank(_: Any, part: Any) -> Any:
        is_choice = isinstance(part, Choices)
        return part.decode(part.blank()) if is_choice else np.zeros(part.shape, part.dtype)

    return nest(space, blank)


def with_mask_apart(spaces: Spaces, observation: Any) -> tuple[Any, Any]:
    """One agent's observation as `spaces` declare it, and the action mask within it or None.

    PettingZoo's envs may give `observation` and `action_mask`, and declare only the first.
    """
    if not isinstance(observation, Mapping) or MASK_KEY not in observation:
        return observation, None
    is_declared = isinstance(spaces.obs, Parts) and set(spaces.obs.keys or [0]) <= set(observation)
    own = observation if is_declared else observation.get("observation", observation)
    return own, observation[MASK_KEY]
