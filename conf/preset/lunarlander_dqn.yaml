# @package _global_
# Normalised observations, a short replay and a Huber loss keep the agent from just hovering.
defaults: [plain/dqn, _self_]
env:
  num_envs: 32
  normalize_obs: true
model:
  hidden: [128, 128]
policy:
  eps_decay_steps: ${share_of_steps:0.1}
buffer:
  batch_size: 128
train:
  steps: 400_000
  updates: 6
learner:
  lr: 1.65e-3 # good: 1.6e-3 to 2.4e-3
  lr_decay_steps: ${train.steps}
  lr_floor: 0.01
  gamma: 0.995
  n_step: 3 # good: 3 to 5
  target_every: 1000
  huber_delta: 1.0
