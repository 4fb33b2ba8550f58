# @package _global_
# Smaller rollouts and a larger rate than the defaults.
train:
  steps: 150_000
  rollout: 32
learner:
  lr: 1e-3
