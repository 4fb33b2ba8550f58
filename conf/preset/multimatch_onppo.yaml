# @package _global_
# No action affects the next observation, so looking ahead only adds noise.
defaults: [plain/ppo, _self_]
model:
  hidden: [128]
train:
  steps: 200_000
  rollout: 64
learner:
  lr: 3e-3
  gamma: 0.0
  entropy_coef: 0.01
