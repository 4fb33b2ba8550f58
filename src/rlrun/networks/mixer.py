"""QMIX's mixing network (Rashid et al. 2018)."""

from dataclasses import field

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from rlrun.core.types import Obs
from rlrun.networks.heads import Head
from rlrun.networks.kernels.dense import dense
from rlrun.networks.network import as_network
from rlrun.networks.recurrent import CRITIC
from rlrun.networks.value_scale import INITIAL_GAIN


class Mixer(Head):
    """From the global state and the agents' values `[batch, agent]` to the team's, `[batch]`.

    Hypernetworks give its weights from the state. Those are never negative, so the team's value
    rises with each agent's, and each agent's greedy action is part of the team's.

    Attributes:
        width: Of the mixing layer. The hypernetworks have twice that.
    """

    width: int = 32
    carry_name: str = field(default=CRITIC, kw_only=True)

    @nn.compact
    def __call__(self, obs: Obs, values: Array) -> Array:
        count, agents = values.shape
        spaces, (obs,), _ = self.read([obs._replace(memory=None)])
        state = as_network(self.model).encoder(spaces)(obs.value)

        def hypernetwork(outputs: int, gain: float = 1.0) -> Array:
            hidden = nn.relu(nn.Dense(2 * self.width, dot_general=dense)(state))
            init = nn.initializers.variance_scaling(gain**2, "fan_in", "truncated_normal")
            return nn.Dense(outputs, kernel_init=init, dot_general=dense)(hidden)

        # The biases start near 0, so that their random values do not swamp small rewards.
        weights = jnp.abs(hypernetwork(agents * self.width, 1 / agents)).reshape(count, agents, -1)
        hidden = (values[..., None] * weights).sum(axis=1) + hypernetwork(self.width, INITIAL_GAIN)
        mixed = nn.elu(hidden) * jnp.abs(hypernetwork(self.width, 2 / self.width))
        return mixed.sum(axis=1) + hypernetwork(1, INITIAL_GAIN)[:, 0]
