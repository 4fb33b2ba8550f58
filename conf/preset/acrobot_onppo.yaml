# @package _global_
# Normalised observations and rewards allow a large learning rate.
defaults: [plain/ppo, _self_]
env:
  num_envs: 16
  normalize_obs: true
  normalize_reward: true
train:
  rollout: 64
learner:
  lr: 2e-3 # good: 1.5e-3 to 2.3e-3
  entropy_coef: 0.01
