"""Independent Q-learning (Tampuu et al. 2017): a DQN for each agent and its reward. `algo=idqn`."""

from dataclasses import KW_ONLY, replace
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from rlrun.core import trees
from rlrun.core.component import component
from rlrun.core.types import Batch, Feedback, Key, PyTree
from rlrun.learners.dqn import DQNLearner
from rlrun.learners.off_policy import NStepTransition, StepsBetween
from rlrun.networks import value_scale
from rlrun.networks.team import TeamNetwork
from rlrun.ops import losses, sequences, teams
from rlrun.spaces.team import Team

LOOKAHEAD = 16
"""The steps beyond `n_step` over which the return of an agent that does not act is followed."""


class AgentTransition(NStepTransition):
    """Its `reward`, its `discount`, its `valid` and these flags are `[batch, agent]`.

    Attributes:
        is_away: Whether the agent is away at the first step.
        sees_next: Whether its part of `next_obs` is one to bootstrap from.
    """

    _: KW_ONLY
    is_away: Array
    sees_next: Array


@component
class TeamDQNLearner(DQNLearner):
    """DQN whose heads come from each agent's own network. The base of IDQN, VDN and QMIX."""

    for_teams: ClassVar[bool] = True

    @property
    def team(self) -> Team:
        return Team.of(self.spaces)

    @property
    def network(self) -> Any:
        return TeamNetwork(super().network)

    def next_values(
        self, params: PyTree, target_params: PyTree, transition: NStepTransition, key: Key
    ) -> Array:
        """`[batch, dim]`: what each head bootstraps from, which is its target with no reward."""
        zeros = jnp.zeros(len(transition.action))
        bare = transition._replace(reward=zeros, discount=zeros + 1)
        return self.bootstrap(params, target_params, bare, 0.0, key)


@component
class IDQNLearner(TeamDQNLearner):
    """Each agent learns from its own actions. See `AgentTransition`.

    Attributes:
        agent_scales: Each agent's values have a scale of their own.
    """

    _: KW_ONLY
    agent_scales: bool = True

    @property
    def network(self) -> Any:
        return replace(super().network, own_scales=self.agent_scales)

    @property
    def window(self) -> int:
        return self.n_step + (LOOKAHEAD if len(self.team.names) > 1 else 0)

    def n_step_transition(self, batch: Batch) -> NStepTransition:
        steps = teams.AgentSteps.of(teams.by_agent(batch), self.team)
        n_step, first = teams.n_step(steps, self.n_step, self.gamma), trees.at_time(batch.window, 0)
        between = None
        if self.n_step > 1:
            window, valid = trees.each(lambda x: x[:, : self.n_step], (batch.window, batch.valid))
            obs = sequences.obs_between(batch._replace(window=window, valid=valid))
            between = StepsBetween(obs, n_step.between[..., self.team.owners])
        return AgentTransition(
            sequences.first_obs(batch),
            first.action,
            n_step.reward,
            n_step.discount,
            teams.next_obs(batch, self.team, n_step.last),
            extras=first.extras,
            valid=steps.acts[:, 0],
            between=between,
            is_away=steps.is_away[:, 0],
            sees_next=teams.at(steps.sees_next, n_step.last),
        )

    def value_unit(self, params: PyTree) -> Array | float:
        return value_scale.std(value_scale.of_agents(params, self.team.owners))

    def targets(
        self, params: PyTree, target_params: PyTree, transition: NStepTransition, key: Key
    ) -> Array:
        assert isinstance(transition, AgentTransition)
        reward, discount, is_away, sees_next = (
            getattr(transition, name)[:, self.team.owners]
            for name in ("reward", "discount", "is_away", "sees_next")
        )
        next_values = self.next_values(params, target_params, transition, key)
        known: Array = reward + discount * jnp.where(sees_next, next_values, 0)
        unknown: Array = discount * ~sees_next
        bonus = self.munchausen_bonus(target_params, transition, key)
        return known + unknown * teams.away_value(known, unknown, is_away) + bonus

    def observe_targets(self, params: PyTree, transition: NStepTransition, target: Array) -> PyTree:
        assert transition.valid is not None
        is_own = self.team.owners[:, None] == np.arange(len(self.team.names))
        valid = transition.valid[:, None] & is_own
        return value_scale.observe(params, jnp.broadcast_to(target[..., None], valid.shape), valid)

    def loss(
        self,
        params: PyTree,
        transition: NStepTransition,
        target: Array,
        weight: Array | None,
        key: Key,
    ) -> tuple[Array, Feedback]:
        """The mean of the agents' losses, over the steps at which they have acted."""
        q, valid = self.q_taken(params, transition, key), transition.valid
        assert valid is not None
        by_head = value_scale.of_agents(params, self.team.owners)
        scaled_q, scaled_target = (value_scale.normalize(by_head, x) for x in (q, target))
        each = [
            self.td_loss(scaled_q[:, dims], scaled_target[:, dims])
            for dims in map(self.team.dims, range(len(self.team.names)))
        ]
        own_losses, own_errors = (jnp.stack(parts, axis=1) for parts in zip(*each, strict=True))
        sample_losses, errors = (
            (own * valid).sum(axis=1) / jnp.maximum(valid.sum(axis=1), 1)
            for own in (own_losses, own_errors)
        )
        loss = losses.importance_weighted_mean(sample_losses, weight)
        metrics = {"loss": loss, "q": losses.weighted_mean(q, valid[:, self.team.owners])}
        metrics["td_error"] = losses.weighted_mean(own_errors * value_scale.std(params), valid)
        return loss, Feedback(metrics, errors)
