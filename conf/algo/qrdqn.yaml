# @package _global_
# Quantile regression Q-learning. Actions: discrete, multi-discrete.
defaults:
  - override /policy: eps_greedy
  - override /buffer: uniform
  - override /learner: quantile
