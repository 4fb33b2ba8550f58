# @package _global_
# Longer rollouts than the defaults, for steadier advantages.
train:
  rollout: 16
learner:
  lr: 2e-3
  normalize_advantage: true
