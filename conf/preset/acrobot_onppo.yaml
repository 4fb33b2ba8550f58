# @package _global_
# The defaults.
train:
  steps: 500_000
