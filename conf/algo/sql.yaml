# @package _global_
# Soft Q-learning. Actions: discrete, multi-discrete.
defaults:
  - override /policy: eps_softmax
  - override /buffer: uniform
  - override /learner: soft_q

env:
  normalize_obs: auto
