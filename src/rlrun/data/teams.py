"""What a team's recorded steps need beside those of one agent."""

from typing import Any

import numpy as np

from rlrun.core.errors import UsageError
from rlrun.core.types import AgentOutcomes, Obs, Transition
from rlrun.spaces.signature import Spaces
from rlrun.spaces.team import Team

OUTCOME_FIELDS = ("reward", "terminated", "truncated")


def outcome_columns(spaces: Spaces) -> list[str]:
    """A table's names for each agent's outcomes, in the order of an array `[field, agent]`."""
    if any(isinstance(name, int) and name != place for place, name in enumerate(spaces.agents)):
        raise UsageError(
            f"A table takes numbered agents in the order 0, 1, 2, and these are {spaces.agents}. "
            "Name them with text, or use a Minari dataset."
        )
    return [f"agent_{name}_{field}" for field in OUTCOME_FIELDS for name in spaces.agents]


def without_idle_actions(spaces: Spaces, obs: Obs, action: Any) -> Any:
    """The env ignored what stands there for an agent that did not act, and so must a learner."""
    if not spaces.agents:
        return action
    team, blank = Team.of(spaces), np.zeros_like(action)
    if obs.mask is not None or spaces.picked:
        blank[:, : spaces.discrete_dims] = spaces.legal(obs).argmax(axis=-1)
    return np.where(team.alive(obs.value)[:, team.owners], action, blank)


def with_agent_outcomes(spaces: Spaces, steps: Transition, recorded: Any) -> Transition:
    """`recorded` is `[step, field, agent]`. Without it, each agent has the team's outcome."""
    if not spaces.agents:
        return steps
    if recorded is None:
        shared = np.stack([getattr(steps, field) for field in OUTCOME_FIELDS], axis=1)
        recorded = shared[..., None].repeat(len(spaces.agents), axis=-1)
    reward, terminated, truncated = np.moveaxis(np.asarray(recorded, np.float32), 1, 0)
    return steps._replace(agents=AgentOutcomes(reward, terminated > 0, truncated > 0))
