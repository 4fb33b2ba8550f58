# @package _global_
# Not tuned: the defaults, with a long warm-up and, to save time, half the actor's updates.
train:
  warmup: 5000
learner:
  target_entropy: -1.0
  policy_delay: 2
