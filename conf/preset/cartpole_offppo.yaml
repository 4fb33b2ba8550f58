# @package _global_
# A larger learning rate than the defaults.
defaults: [plain/policy_gradient, _self_]
train:
  steps: 200_000
learner:
  lr: 1e-3
