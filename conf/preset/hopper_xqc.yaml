# @package _global_
# The defaults, with a long warm-up.
train:
  steps: 50_000
  warmup: 5000
