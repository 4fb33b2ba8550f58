# @package _global_
# PPO's loss on a short replay. Actions: discrete, multi-discrete, Box, hybrid.
defaults:
  - override /policy: stochastic
  - override /buffer: uniform
  - override /learner: ppo

env:
  num_envs: 8
  normalize_obs: auto
model:
  hidden: [64, 64]
  activation: tanh
  init: orthogonal
buffer:
  capacity: 4096
  batch_size: 16
learner:
  lr: 3e-4
  gae_lambda: 0.95
  window: 16
  epochs: 1
  minibatches: 1
train:
  steps: 500_000
  rollout: 32
  updates: 8
  warmup: 0
