# @package _global_
# The cart takes long to drift off the track, which calls for a long horizon.
model:
  hidden: [64, 64]
train:
  steps: 50_000
learner:
  gamma: 0.997
  n_step: 10
