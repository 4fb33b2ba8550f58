# @package _global_
# Twin delayed deterministic policy gradients. Actions: Box.
defaults:
  - override /policy: gaussian_noise
  - override /buffer: uniform
  - override /learner: td3

env:
  num_envs: 1
model:
  hidden: [256, 256]
buffer:
  capacity: 1_000_000
  batch_size: 256
