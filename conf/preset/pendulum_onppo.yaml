# @package _global_
# A shorter horizon.
learner:
  gamma: 0.98
