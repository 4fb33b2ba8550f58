# @package _global_
# Its episodes are short, and no action affects the next observation.
expert:
  episodes: 500
train:
  steps: 30_000
learner:
  gamma: 0.0
  lr_decay_steps: ${train.steps}
  lr_floor: 0.01
policy:
  eps_end: 0.3
