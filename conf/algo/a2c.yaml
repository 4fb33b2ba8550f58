# @package _global_
# Advantage actor-critic. Actions: discrete, multi-discrete, Box, hybrid.
defaults:
  - override /policy: stochastic
  - override /buffer: rollout
  - override /learner: a2c

env:
  num_envs: 8
  normalize_obs: auto
model:
  hidden: [64, 64]
  activation: tanh
  init: orthogonal
train:
  steps: 500_000
  rollout: 8
  warmup: 0
