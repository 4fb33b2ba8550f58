# @package _global_
# For any game. Much exploring shows it the positions that only a poor opponent leads to.
env:
  num_envs: 16
train:
  steps: 500_000
policy:
  eps_end: 0.3
  eps_decay_steps: ${share_of_steps:0.3}
buffer:
  batch_size: 128
learner:
  gamma: 1.0
  target_every: 2000
eval:
  episodes: 40
