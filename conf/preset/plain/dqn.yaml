# @package _global_
# DQN with none of the defaults' normalising: the base of the presets that were tuned on it.
env:
  normalize_obs: false
model:
  hidden: [256]
  layer_norm: false
  dueling: false
learner:
  lr_decay_steps: null
  lr_floor: 0.0
  target_every: 500
  normalize_value: false
