# @package _global_
# As cartpole_dqn. Few quantiles suffice.
model:
  hidden: [64, 64]
train:
  steps: 50_000
learner:
  gamma: 0.997
  n_step: 10
  atoms: 16
