"""Value decomposition: `algo=vdn` (Sunehag et al. 2018) and `algo=qmix` (Rashid et al. 2018).

The agents' values are mixed into the team's, and that is learnt as in DQN, from the team's reward.
"""

from dataclasses import KW_ONLY, field
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rlrun.core.component import component
from rlrun.core.fields import Count
from rlrun.core.types import Action, Batch, Key, Obs, PyTree
from rlrun.learners.dqn import TDError
from rlrun.learners.idqn import TeamDQNLearner
from rlrun.learners.off_policy import NStepTransition
from rlrun.networks import value_scale
from rlrun.networks.mixer import Mixer
from rlrun.ops import choices
from rlrun.spaces.kinds import Parts
from rlrun.spaces.signature import Spaces


@component
class QMIXLearner(TeamDQNLearner):
    """VDN and QMIX. It also has the fields of `DQNLearner`.

    Attributes:
        mixer: `vdn`: the mean of the agents' values. `qmix`: a monotonic network of them.
        mixer_width: The width of QMIX's mixing layer.
    """

    _: KW_ONLY
    mixer: Literal["vdn", "qmix"] = "qmix"
    mixer_width: Count = 32
    td_error: TDError = field(default="joint", init=False)  # There is only the team's.
    # An agent's values have no unit before the mixer, so no temperature fits them.
    munchausen: bool | float | None = field(default=None, init=False)
    munchausen_temperature: float = field(default=0.03, init=False)

    @property
    def mixing_network(self) -> Mixer:
        """The module from the global state and the agents' values to the team's."""
        state = Parts(tuple(self.team.central.values()), tuple(self.team.central))
        return Mixer(self.model, Spaces(state, self.spaces.action), width=self.mixer_width)

    def init_params(self, key: Key) -> PyTree:
        """The params of the agents' networks, and under `mixer` those of QMIX's."""
        if self.mixer == "vdn":
            return super().init_params(key)
        agents_key, mixer_key = jax.random.split(key)
        mixer = self.mixing_network.init_params(mixer_key, jnp.zeros(len(self.team.names)))
        return super().init_params(agents_key) | {"mixer": mixer}

    def n_step_transition(self, batch: Batch) -> NStepTransition:
        """Where one agent is truncated, the team bootstraps as if that agent had stayed."""
        window, team = batch.window, self.team
        assert window.agents is not None
        cut = window.agents.truncated & team.alive(window.obs.value)
        value = team.with_alive(window.next_obs.value, team.alive(window.next_obs.value) | cut)
        window = window._replace(
            next_obs=window.next_obs._replace(value=value),
            truncated=window.truncated | cut.any(axis=-1),
        )
        return super().n_step_transition(batch._replace(window=window))

    def mix(self, params: PyTree, obs: Obs, heads: Array) -> Array:
        """`[batch]`: the team's value, from `heads` of `[batch, dim]`. Only living agents count."""
        alive = self.team.alive(obs.value)
        if self.mixer == "vdn":  # While none acts, nothing else could hold the team's value.
            alive |= ~alive.any(axis=-1, keepdims=True)
        values = self.team.sum_by_agent(heads) / np.bincount(self.team.owners)
        values = jnp.where(alive, value_scale.normalize(params, values), 0)
        if self.mixer == "vdn":
            mixed = values.sum(axis=-1) / alive.sum(axis=-1)
        else:
            mixed = self.mixing_network.forward(params["mixer"], obs, values)
        return value_scale.denormalize(params, mixed)

    def team_value(self, params: PyTree, obs: Obs, action: Action) -> Array:
        """`[batch]`: the Q-value of all the agents' actions together."""
        return self.mix(params, obs, choices.gather(self.forward(params, obs), action))

    def targets(
        self, params: PyTree, target_params: PyTree, transition: NStepTransition, key: Key
    ) -> Array:
        """`[batch, 1]`: r + γ times the target mixer's value of each agent's best next action."""
        next_values = self.next_values(params, target_params, transition, key)
        next_value = self.mix(target_params, transition.next_obs, next_values)
        return transition.bootstrap(next_value)[:, None]

    def q_taken(self, params: PyTree, transition: NStepTransition, key: Key) -> Array:
        """`[batch, 1]`: the team's value of the actions taken."""
        return self.mix(params, transition.obs, super().q_taken(params, transition, key))[:, None]
