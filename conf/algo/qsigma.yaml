# @package _global_
# Tabular off-policy Q(σ), for Discrete observations. Actions: discrete, multi-discrete.
defaults:
  - override /model: table
  - override /policy: eps_greedy
  - override /buffer: rollout
  - override /learner: qsigma

env:
  num_envs: 1
policy:
  eps_end: 0.3
train:
  warmup: 0
