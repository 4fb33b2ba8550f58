# @package _global_
# Many cheap steps with much exploration, and few updates, make slow episodes rare.
env:
  num_envs: 32
  normalize_obs: true
model:
  hidden: [64, 64]
  layer_norm: true
policy:
  eps_end: 0.2
  eps_decay_steps: ${share_of_steps:0.5}
buffer:
  batch_size: 128
train:
  steps: 2_000_000
learner:
  lr: 2.1e-3 # good: 2e-3 to 3.3e-3
  lr_decay_steps: ${train.steps}
  lr_floor: 0.01
  n_step: 6
  target_every: 4000
