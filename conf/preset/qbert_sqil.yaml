# @package _global_
# Not trained to the end. The values of DI-engine's SQIL config for Q*bert.
# The source has prioritized replay and no sticky actions, and collects expert data throughout.
expert:
  episodes: 5 # each expert step takes 56 kB of device memory
train:
  lag: 1
  steps: 10_000_000 # the source sets no limit
  rollout: 25 # 100 steps in an iteration, from 4 envs where the source has 8
  updates: 10
  warmup: 0
  stop_return: 30_000.0
model:
  conv: [[128, 8, 4], [128, 4, 2], [512, 3, 1]]
  hidden: [512, 512] # the last is in each dueling stream
  dueling: true
policy:
  eps_decay_steps: 1_000_000
  schedule: exponential
buffer:
  capacity: 400_000
  batch_size: 32
learner:
  lr: 1e-4
  gamma: 0.97
  n_step: 3
  target_every: 5000 # 500 updates
