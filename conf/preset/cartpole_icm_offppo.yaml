# @package _global_
# As cartpole_offppo. CartPole needs no curiosity: this shows the add-on at work.
defaults: [plain/policy_gradient, _self_]
train:
  steps: 200_000
learner:
  lr: 1e-3
