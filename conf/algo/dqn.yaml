# @package _global_
# Deep Q-learning, with one TD error for the whole action. Actions: discrete, multi-discrete.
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
