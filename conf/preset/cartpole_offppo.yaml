# @package _global_
# A larger learning rate than the defaults.
train:
  steps: 200_000
learner:
  lr: 1e-3
