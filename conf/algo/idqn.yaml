# @package _global_
# DQN for each agent of a team. Actions: discrete, multi-discrete.
defaults:
  - override /policy: eps_greedy
  - override /buffer: uniform
  - override /learner: team_q

env:
  normalize_obs: auto
model:
  hidden: [128, 128]
  layer_norm: true
  dueling: true
learner:
  lr_decay_steps: ${train.steps}
