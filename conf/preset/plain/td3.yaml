# @package _global_
# TD3 with the usual networks and no normalising.
env:
  normalize_obs: false
model:
  hidden: [256, 256]
  layer_norm: false
buffer:
  batch_size: 256
learner:
  lr: 3e-4
  normalize_value: false
