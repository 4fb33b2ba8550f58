# @package _global_
# C51 with priorities, dueling, noisy layers and n-step returns. Actions: discrete, multi-discrete.
defaults:
  - override /policy: eps_greedy
  - override /buffer: prioritized
  - override /learner: c51

env:
  normalize_obs: auto
model:
  dueling: true
  noisy: true
policy:
  eps_start: 0.0
  eps_end: 0.0
learner:
  n_step: 3
