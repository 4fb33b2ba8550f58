# @package _global_
# DQN with memory, priorities, dueling heads and n-step returns. Actions: discrete, multi-discrete.
defaults:
  - override /policy: eps_greedy
  - override /buffer: prioritized
  - override /learner: q

env:
  normalize_obs: auto
model:
  hidden: [128, 128]
  layer_norm: true
  dueling: true
  memory: lstm
buffer:
  alpha: 0.9
  beta_start: 0.6
learner:
  n_step: 5
  lr_decay_steps: ${train.steps}
