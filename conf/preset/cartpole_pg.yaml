# @package _global_
# The window covers the longest episode.
train:
  steps: 300_000
  rollout: 250
learner:
  window: 500
  lr: 5e-3
env:
  normalize_obs: false
