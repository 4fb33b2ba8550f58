# @package _global_
# Small networks suffice.
model:
  hidden: [64, 64]
buffer:
  capacity: 20_000
  batch_size: 128
train:
  steps: 20_000
learner:
  lr: 1e-3
  gamma: 0.98
  tau: 0.01
