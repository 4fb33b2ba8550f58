# @package _global_
# Categorical distributional Q-learning. Actions: discrete, multi-discrete.
defaults:
  - override /policy: eps_greedy
  - override /buffer: uniform
  - override /learner: c51

env:
  normalize_obs: auto
