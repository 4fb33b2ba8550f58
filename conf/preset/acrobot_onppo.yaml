# @package _global_
# The defaults solve it early.
train:
  steps: 300_000
