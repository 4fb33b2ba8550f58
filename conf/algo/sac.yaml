# @package _global_
# Soft actor-critic. Actions: discrete, multi-discrete, Box, hybrid.
defaults:
  - override /policy: stochastic
  - override /buffer: uniform
  - override /learner: sac

env:
  num_envs: 1
  normalize_obs: auto
model:
  hidden: [128, 128]
  layer_norm: true
buffer:
  capacity: ${with_memory:100000,1000000} # each step stores three carries
  batch_size: ${with_memory:16,128}
