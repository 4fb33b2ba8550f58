# @package _global_
# Normalising scales up the tiny velocity, and a short replay forgets the aimless first steps.
env:
  normalize_obs: true
model:
  hidden: [64, 64]
policy:
  eps_end: 0.12 # good: 0.1 to 0.14; with less, some seeds never find the goal
  eps_decay_steps: 10_000
buffer:
  capacity: 20_000
train:
  steps: 200_000
learner:
  lr: 3.4e-3 # good: 2.7e-3 to 3.5e-3
  lr_decay_steps: ${train.steps}
  lr_floor: 0.01
  target_every: 250
