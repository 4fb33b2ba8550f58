# @package _global_
# Proximal policy optimisation; also algo=ppo. Actions: discrete, multi-discrete, Box, hybrid.
defaults:
  - override /policy: stochastic
  - override /buffer: rollout
  - override /learner: ppo

env:
  num_envs: 8
  normalize_obs: auto
model:
  hidden: [64, 64]
  activation: tanh
  init: orthogonal
learner:
  lr: ${with_memory:1e-3,5e-4}
  gae_lambda: ${with_memory:0.95,0.8}
  entropy_coef: ${with_memory:0.005,0.0}
train:
  steps: 500_000
  rollout: 128
  warmup: 0
