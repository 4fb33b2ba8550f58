# @package _global_
# Long n-step returns, a slow target network and a decaying learning rate.
train:
  steps: 50_000
  updates: 3
model:
  hidden: [64, 64]
learner:
  lr_decay_steps: ${train.steps}
  lr_floor: 0.01
  gamma: 0.997
  n_step: 16
  target_every: 1
  tau: 0.0025
env:
  normalize_obs: false
