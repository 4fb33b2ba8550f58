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
  capacity: 1_000_000
  batch_size: 128
learner:
  lr: 1e-3
