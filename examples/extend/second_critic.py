"""A new encoder, a new head and a learner with a second critic, all outside rlrun."""

import flax.linen as nn
import jax
import jax.numpy as jnp

import rlrun
from rlrun import parts


@rlrun.component
class WaveModel(parts.Network):
    """Encodes each vector as the sines of learnt projections of it. Memory and the MLP follow."""

    waves: parts.Count = 64

    def encode(self, leaf, batch):
        features = super().encode(leaf, batch)
        return features if self.convolves(leaf) else jnp.sin(nn.Dense(self.waves)(features))


class SpreadNetwork(parts.Head):
    """From a batch of `Obs` to a positive number for each."""

    @nn.compact
    def __call__(self, obs):
        return nn.softplus(self.layer(self.embed(obs), (), "spread"))


@rlrun.component
class SecondCritic(parts.PPOLearner):
    """A second critic learns the size of each state's advantages, which are divided by it."""

    @property
    def spread(self):
        return SpreadNetwork(self.model, self.spaces)

    def init(self, key):
        params = super().init(key).params
        params |= {"spread": self.spread.init_params(jax.random.fold_in(key, 2))}
        return parts.LearnerState(params, self.init_optimizer(params, self.learning_rates(params)))

    def loss(self, params, minibatch):
        spread = self.spread.forward(params["spread"], minibatch.obs)
        advantage = minibatch.advantage / (jax.lax.stop_gradient(spread) + 0.1)
        loss, metrics = super().loss(params, minibatch._replace(advantage=advantage))
        spread_loss = minibatch.mean((spread - jnp.abs(minibatch.advantage)) ** 2)
        return loss + spread_loss, {**metrics, "spread_loss": spread_loss}
