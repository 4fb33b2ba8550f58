# @package _global_
# One update for every four steps. With 1-step returns, about one goal in seven is missed.
env:
  num_envs: 4
model:
  hidden: [64, 64]
train:
  lag: 1
  steps: 60_000
  warmup: 4000
learner:
  target_entropy: -1.0
  lr: 2e-3
  lr_decay_steps: ${train.steps}
  lr_floor: 0.05
  n_step: 3
  tau: 0.02
