# @package _global_
# Munchausen targets and a long horizon keep the agent from just hovering.
model:
  hidden: [64, 64]
  dueling: false
policy:
  eps_decay_steps: ${share_of_steps:0.1}
buffer:
  batch_size: 128
train:
  lag: 1
  updates: 2
learner:
  lr: 2e-3
  gamma: 0.995
  n_step: 5
  munchausen: 0.9
