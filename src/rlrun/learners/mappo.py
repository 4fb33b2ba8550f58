"""PPO for several agents: `algo=ippo` (de Witt et al. 2020) and `algo=mappo` (Yu et al. 2022).

Each agent has its own reward, advantage, scale and probability ratio. So whatever is `[batch]` in
PPO is `[batch, agent]` here.
"""

from dataclasses import KW_ONLY
from typing import Any, ClassVar

import jax
from jax import Array

from rlrun.core.clock import Step
from rlrun.core.component import component
from rlrun.core.types import Batch, Feedback, Key, LearnerState, PyTree
from rlrun.learners.ppo import PPOLearner
from rlrun.networks.recurrent import ACTOR, CRITIC
from rlrun.networks.team import CENTRAL_CRITIC, TeamNetwork
from rlrun.ops import teams
from rlrun.spaces.team import Team


@component
class TeamPPOLearner(PPOLearner):
    """IPPO and MAPPO. It also has the fields of `PPOLearner`.

    Attributes:
        central_critic: Each agent's critic also reads the global state, which makes it MAPPO.
    """

    for_teams: ClassVar[bool] = True

    _: KW_ONLY
    central_critic: bool = False

    @property
    def actor(self) -> Any:
        """The agents' actors, as one distribution over the team's action."""
        return TeamNetwork(super().actor)

    @property
    def critic(self) -> Any:
        """The agents' critics, whose values are `[batch, agent]`."""
        name = CENTRAL_CRITIC if self.central_critic else CRITIC
        return TeamNetwork(super().critic.clone(carry_name=name))

    def network_params(self, state: LearnerState) -> dict[str, PyTree]:
        """For `model.memory`: the params of each network that keeps a carry."""
        return {ACTOR: state.params["policy"], self.critic.head.carry_name: state.params["value"]}

    def sum_dims(self, per_dim: Array) -> Array:
        """`[..., agent]`: the sum over each agent's own action dimensions."""
        summed: Array = Team.of(self.spaces).sum_by_agent(per_dim)
        return summed

    def standardize(self, advantage: Array, weight: Array) -> Array:
        """Each agent's advantages apart."""
        return jax.vmap(super().standardize, 1, 1)(advantage, weight)

    def lambda_returns(self, batch: Batch, next_values: Array) -> Array:
        """`[batch, time, agent]`: from each agent's own rewards and ends."""
        steps = teams.AgentSteps.of(batch, Team.of(self.spaces))
        return teams.lambda_returns(steps, next_values, self.gamma, self.gae_lambda)

    def steps_to_learn(self, batch: Batch) -> Array:
        """`[batch, time, agent]`: those at which an agent has acted."""
        return teams.AgentSteps.of(batch, Team.of(self.spaces)).acts

    def learn(
        self, state: LearnerState, batch: Batch, key: Key, step: Step
    ) -> tuple[LearnerState, Feedback]:
        """PPO's update, on each agent's own rewards and ends."""
        batch = teams.by_agent(batch)
        state, feedback = super().learn(state, batch, key, step)
        assert feedback.errors is not None
        errors = feedback.errors * self.steps_to_learn(batch)[:, 0]
        return state, feedback._replace(errors=errors.mean(axis=-1))
