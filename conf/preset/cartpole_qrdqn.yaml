# @package _global_
# Few quantiles suffice, and long n-step returns keep the final return high.
defaults: [plain/dqn, _self_]
model:
  hidden: [64, 64]
train:
  steps: 120_000
learner:
  lr_decay_steps: ${train.steps}
  lr_floor: 0.01
  gamma: 0.997
  n_step: 16
  target_every: 200
  atoms: 16
  huber_delta: 10.0
