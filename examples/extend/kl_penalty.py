"""A learner: PPO with one more term in its loss."""

import jax.numpy as jnp

import rlrun
from rlrun import parts


@rlrun.component
class KLPenalty(parts.PPOLearner):
    """Also pays for the KL divergence from the policy that acted (Schulman et al. 2017)."""

    kl_coef: parts.NonNegative = 1.0

    def loss(self, params, minibatch):
        loss, metrics = super().loss(params, minibatch)
        policy = self.forward(params, minibatch.obs)
        log_ratio = policy.log_prob(minibatch.action).sum(axis=-1) - minibatch.log_prob
        penalty = self.kl_coef * minibatch.mean(jnp.expm1(log_ratio) - log_ratio)
        return loss + penalty, {**metrics, "kl_penalty": penalty}
