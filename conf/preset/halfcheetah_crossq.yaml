# @package _global_
# A long warm-up keeps the cheetah from learning to run on its back.
train:
  warmup: 5000
learner:
  target_entropy: -1.0
  gamma: 0.98
