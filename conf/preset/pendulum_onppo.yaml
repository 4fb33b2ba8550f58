# @package _global_
# A shorter horizon, and rewards on a scale that the critic can fit.
defaults: [plain/ppo, _self_]
env:
  normalize_reward: true
learner:
  lr: 1e-3
  gamma: 0.98 # good: 0.95 to 0.98
  epochs: 10
