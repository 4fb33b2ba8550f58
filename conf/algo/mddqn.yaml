# @package _global_
# Deep Q-learning, with a TD error for each dimension. Actions: discrete, multi-discrete.
defaults:
  - override /policy: eps_greedy
  - override /buffer: uniform
  - override /learner: q

learner:
  td_error: per_head
