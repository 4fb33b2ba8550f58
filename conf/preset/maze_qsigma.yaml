# @package _global_
# The values of an ε-greedy target policy, learnt from a behaviour policy that explores more.
policy:
  eps_start: 0.3
learner:
  lr: 0.01
  gamma: 0.9
