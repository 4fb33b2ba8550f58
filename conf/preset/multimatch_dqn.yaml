# @package _global_
# No action affects the next observation, so looking ahead only adds noise.
train:
  steps: 40_000
learner:
  gamma: 0.0
