# @package _global_
# Self-play with search, for JAX games of perfect information. Actions: discrete.
defaults:
  - override /policy: search
  - override /buffer: uniform
  - override /learner: alphazero

env:
  num_envs: 128
model:
  conv: [[128, 4, 1], [48, 1, 1]] # for a board of at least 5 by 5
  hidden: [192, 192]
  layer_norm: true
buffer:
  capacity: 400_000
  batch_size: 512
train:
  steps: 500_000
  warmup: 0
eval:
  episodes: 40
