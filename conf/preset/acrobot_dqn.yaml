# @package _global_
# Many cheap steps and few updates make slow episodes rare. A 64×64 network stays near -79.
defaults: [plain/dqn, _self_]
env:
  num_envs: 64
  normalize_obs: true
model:
  hidden: [128, 128]
  layer_norm: true
policy:
  eps_end: 0.1
  eps_decay_steps: ${share_of_steps:0.5}
buffer:
  batch_size: 128
train:
  steps: 4_000_000
learner:
  lr: 2.1e-3
  lr_decay_steps: ${train.steps}
  lr_floor: 0.01
  gamma: 0.98
  n_step: 6
  target_every: 4000
