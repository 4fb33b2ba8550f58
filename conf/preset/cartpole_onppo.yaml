# @package _global_
# Smaller rollouts and a larger learning rate than the defaults.
defaults: [plain/ppo, _self_]
train:
  steps: 300_000 # at half of this, about one seed in thirty ends in a dip
  rollout: 32
learner:
  lr: 1e-3
