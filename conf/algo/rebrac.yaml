# @package _global_
# TD3 kept near its data, offline; one step is one update. Actions: Box.
defaults:
  - override /env: none
  - override /policy: gaussian_noise
  - override /buffer: expert
  - override /learner: rebrac

env:
  num_envs: 1
  normalize_obs: auto
model:
  hidden: [128, 128]
  layer_norm: true
buffer:
  batch_size: ${with_memory:16,128}
learner:
  lr_decay_steps: ${train.steps}
train:
  steps: 20_000
  rollout: 1
  warmup: 0
  offline: true
