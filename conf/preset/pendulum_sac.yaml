# @package _global_
# Small networks suffice.
defaults: [plain/sac, _self_]
model:
  hidden: [64, 64]
buffer:
  capacity: 20_000
  batch_size: 128
train:
  steps: 20_000
learner:
  lr: 2e-3
  lr_decay_steps: ${train.steps}
  lr_floor: 0.1
  gamma: 0.98
