# @package _global_
# Q(λ) with layer norm and no replay. Actions: discrete, multi-discrete.
defaults:
  - override /policy: eps_greedy
  - override /buffer: rollout
  - override /learner: pqn

env:
  num_envs: 16
  normalize_obs: auto
model:
  hidden: [128, 128]
  layer_norm: true
train:
  steps: 500_000
  rollout: 32
  warmup: 0
