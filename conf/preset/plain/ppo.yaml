# @package _global_
# PPO with its usual values: the base of the presets that were tuned on it.
defaults: [policy_gradient, _self_]
learner:
  lr: 3e-4
  gae_lambda: 0.95
  epochs: 4
  minibatches: 4
