# @package _global_
# Soft actor-critic. Actions: Box.
defaults:
  - override /policy: stochastic
  - override /buffer: uniform
  - override /learner: sac

env:
  num_envs: 1
model:
  hidden: [256, 256]
buffer:
  capacity: 1_000_000
  batch_size: 256
