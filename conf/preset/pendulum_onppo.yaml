# @package _global_
# A short horizon, and rewards of a size that the critic can follow.
env:
  normalize_reward: true
train:
  steps: 300_000
learner:
  lr: 1e-3
  gamma: 0.95
  epochs: 10
