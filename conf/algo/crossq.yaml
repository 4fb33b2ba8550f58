# @package _global_
# SAC with batch norm in place of target networks. Actions: discrete, multi-discrete, Box, hybrid.
defaults:
  - override /policy: stochastic
  - override /buffer: uniform
  - override /learner: crossq

env:
  num_envs: 1
  normalize_obs: auto
model:
  hidden: [128, 128]
  batch_norm: true
buffer:
  capacity: ${with_memory:100000,1000000} # each step stores three carries
  batch_size: ${with_memory:16,128}
learner:
  optimizer: {_target_: adam, b1: 0.5}
