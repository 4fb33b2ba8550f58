# @package _global_
# The support covers the discounted returns, which stay under 100.
model:
  hidden: [64, 64]
train:
  steps: 80_000
learner:
  lr_decay_steps: ${train.steps}
  lr_floor: 0.01
  n_step: 10
  target_every: 200
  atoms: 21
  v_min: 0.0
  v_max: 100.0
env:
  normalize_obs: false
