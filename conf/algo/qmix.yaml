# @package _global_
# Q-learning of a team's value, as a monotonic mix of its agents'. Actions: discrete, multi-discrete.
defaults:
  - override /policy: eps_greedy
  - override /buffer: uniform
  - override /learner: mixed_q

env:
  normalize_obs: auto
model:
  hidden: [128, 128]
  layer_norm: true
  dueling: true
learner:
  lr_decay_steps: ${train.steps}
