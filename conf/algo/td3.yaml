# @package _global_
# Twin delayed deterministic policy gradients. Actions: Box.
defaults:
  - override /policy: gaussian_noise
  - override /buffer: uniform
  - override /learner: td3

env:
  num_envs: 1
  normalize_obs: auto
model:
  hidden: [128, 128]
  layer_norm: true
buffer:
  capacity: ${with_memory:100000,1000000} # each step stores three carries
  batch_size: ${with_memory:16,128}
