# @package _global_
# The values of an ε-greedy target, learnt from a more exploring behaviour.
policy:
  eps_start: 0.3
learner:
  lr: 0.01
  gamma: 0.9
