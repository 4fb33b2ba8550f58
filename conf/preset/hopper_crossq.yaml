# @package _global_
# Not tuned: the defaults, with a long warm-up.
train:
  warmup: 5000
learner:
  target_entropy: -1.0
