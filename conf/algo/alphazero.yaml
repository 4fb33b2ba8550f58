# @package _global_
# Self-play with search, for JAX games of perfect information. Actions: discrete.
defaults:
  - override /policy: search
  - override /buffer: uniform
  - override /learner: alphazero

env:
  num_envs: 128
model:
  hidden: [128, 128]
  layer_norm: true
buffer:
  capacity: 200_000
  batch_size: 512
train:
  steps: 500_000
  warmup: 0
eval:
  episodes: 40
