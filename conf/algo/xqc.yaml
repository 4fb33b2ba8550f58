# @package _global_
# CrossQ with weight norm and categorical critics, for costly steps. Actions: discrete, multi-discrete, Box, hybrid.
defaults:
  - override /policy: stochastic
  - override /buffer: uniform
  - override /learner: crossq

env:
  num_envs: 1
  normalize_obs: auto
model:
  hidden: [128, 128]
  batch_norm: before
buffer:
  capacity: ${with_memory:100000,1000000} # each step stores three carries
  batch_size: ${with_memory:16,128}
train:
  updates: 2
learner:
  critic_hidden: [128, 128, 128]
  weight_norm: true
  value_bins: 51
  tau: 0.005
  target_entropy: -0.5
  lr_decay_steps: ${train.steps}
  lr_floor: 0.1
