# @package _global_
# Longer rollouts than the defaults, for steadier advantages.
defaults: [plain/policy_gradient, _self_]
train:
  rollout: 16
learner:
  gae_lambda: 1.0
  lr: 2e-3
  normalize_advantage: true
