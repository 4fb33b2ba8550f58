# @package _global_
# Not trained to the end. The values of RL Baselines3 Zoo, with Stable-Baselines3's defaults.
defaults: [plain/sac, _self_]
train:
  steps: 1_000_000
  warmup: 10_000
