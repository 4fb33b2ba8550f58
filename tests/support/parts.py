"""Parts of a user's, whose effects are known in advance."""

import flax.linen as nn
import jax.numpy as jnp

import rlrun
from rlrun import parts


@rlrun.component
class Affine:
    """An add-on. It logs the reward that it was given, also under names that others use."""

    times: float = 1.0
    plus: float = 0.0

    def init(self, key):
        return {"calls": jnp.int32(0), "key": key}

    def rewrite(self, state, batch, step):
        reward = batch.window.reward
        window = batch.window._replace(reward=self.times * reward + self.plus)
        metrics = dict.fromkeys(["seen", "loss", "return", "updates"], reward.mean())
        return {**state, "calls": state["calls"] + 1}, batch._replace(window=window), metrics


@rlrun.component
class Reporter(parts.DQNLearner):
    """Logs what its batches hold, also under names that the loop and the policy use."""

    def learn(self, state, batch, key, step):
        state, feedback = super().learn(state, batch, key, step)
        found = dict.fromkeys(["reward", "return", "eps"], batch.window.reward.mean())
        if (extras := batch.window.extras) is not None:
            explored = extras["explored"][..., None]
            found["mismatch"] = (explored & (extras["action"] != batch.window.action)).mean()
            found["explored"] = explored.mean()
        return state, feedback._replace(metrics=feedback.metrics | found)


@rlrun.component
class WithExtras(parts.EpsGreedy):
    def blank_extras(self):
        return {"action": jnp.zeros(1, int), "explored": jnp.bool(False)}

    def sample(self, output, mask, key, step):
        decision = super().sample(output, mask, key, step)
        extras = {"action": decision.action, "explored": jnp.ones(len(output), bool)}
        return decision._replace(extras=extras)


@rlrun.component
class BatchNormModel:
    """Its statistics become those of the last batch, and it counts the batches."""

    def torso(self, spaces):
        return BatchNormTorso(spaces)

    def head(self, width, name, gain=1.0):
        return nn.Dense(width, name=name)


class BatchNormTorso(nn.Module):
    spaces: rlrun.Spaces

    @nn.compact
    def __call__(self, value, extra=None):
        training = self.is_mutable_collection("batch_stats") and not self.is_initializing()
        batches = self.variable("batch_stats", "batches", jnp.int32, 0)
        if training:
            batches.value = batches.value + 1
        features = parts.flatten(self.spaces, value, extra)
        return nn.BatchNorm(use_running_average=not training, momentum=0.0)(features)
