# @package _global_
# Not trained to the end. The values of DI-engine's SQIL config for Pong.
# The source has prioritized replay and no sticky actions, and collects expert data throughout.
env:
  num_envs: 8
expert:
  episodes: 5 # each expert step takes 56 kB of device memory
train:
  lag: 1
  steps: 10_000_000 # the source sets no limit
  rollout: 12 # 96 steps in an iteration
  updates: 10
  warmup: 0
  stop_return: 20.0
model:
  conv: [[128, 8, 4], [128, 4, 2], [512, 3, 1]]
  hidden: [512, 512] # the last is in each dueling stream
  dueling: true
policy:
  eps_decay_steps: 250_000
  schedule: exponential
buffer:
  batch_size: 32
learner:
  lr: 1e-4
  gamma: 0.97
  n_step: 3
  target_every: 4800 # 500 updates
