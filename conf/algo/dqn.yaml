# @package _global_
# Deep Q-learning, with one TD error for the whole action. Actions: discrete, multi-discrete.
defaults:
  - override /policy: eps_greedy
  - override /buffer: uniform
  - override /learner: q
