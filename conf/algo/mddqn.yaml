# @package _global_
# Deep Q-learning, with a TD error for each dimension. Actions: discrete, multi-discrete.
defaults:
  - override /policy: eps_greedy
  - override /buffer: uniform
  - override /learner: q

env:
  normalize_obs: auto
model:
  hidden: [128, 128]
  layer_norm: true
  dueling: true
learner:
  lr_decay_steps: ${train.steps}
  td_error: per_head
