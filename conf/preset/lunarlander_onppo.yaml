# @package _global_
# A long horizon, since the reward for landing comes late.
defaults: [plain/ppo, _self_]
env:
  num_envs: 32
  normalize_obs: true
  normalize_reward: true
train:
  steps: 600_000
learner:
  lr: 1.5e-3 # good: 1.2e-3 to 2.2e-3
  gamma: 0.999
  gae_lambda: 0.98
  entropy_coef: 0.01
  minibatches: 16
