# @package _global_
# Many epochs at a small learning rate, on normalised observations and rewards.
defaults: [plain/ppo, _self_]
env:
  num_envs: 16
  normalize_obs: true
  normalize_reward: true
train:
  steps: 1_000_000
learner:
  gamma: 0.995
  epochs: 10
  minibatches: 16
