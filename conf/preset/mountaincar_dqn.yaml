# @package _global_
# Many cheap steps: with 4 envs and as many updates, some seeds never find the goal.
defaults: [plain/dqn, _self_]
env:
  num_envs: 64
  normalize_obs: true
model:
  hidden: [64, 64]
policy:
  eps_end: 0.12 # good: 0.1 to 0.2
  eps_decay_steps: 10_000
buffer:
  capacity: 200_000
train:
  steps: 4_000_000
learner:
  lr: 3.4e-3
  lr_decay_steps: ${train.steps}
  lr_floor: 0.01
  n_step: 3
  target_every: 4000
