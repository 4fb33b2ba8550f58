# @package _global_
# Small networks suffice.
model:
  hidden: [64, 64]
train:
  steps: 20_000
