# @package _global_
# Proximal policy optimisation; also algo=ppo. Actions: discrete, multi-discrete, Box.
defaults:
  - override /policy: stochastic
  - override /buffer: rollout
  - override /learner: ppo

env:
  num_envs: 8
model:
  hidden: [64, 64]
  activation: tanh
  init: orthogonal
train:
  steps: 500_000
  rollout: 128
  warmup: 0
