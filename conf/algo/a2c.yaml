# @package _global_
# Advantage actor-critic. Actions: discrete, multi-discrete, Box.
defaults:
  - override /policy: stochastic
  - override /buffer: rollout
  - override /learner: a2c

env:
  num_envs: 8
model:
  hidden: [64, 64]
  activation: tanh
  init: orthogonal
train:
  steps: 500_000
  rollout: 8
  warmup: 0
