# @package _global_
# Not trained to the end. The values of RL Baselines3 Zoo, with Stable-Baselines3's defaults.
# The source has no sticky actions, and a lost life ends its episodes.
defaults: [plain/dqn, _self_]
train:
  lag: 1
  steps: 10_000_000 # an iteration of 4 envs keeps its one update for every 4 steps
  warmup: 100_000
model:
  hidden: [512]
policy:
  eps_end: 0.01
  eps_decay_steps: ${share_of_steps:0.1}
buffer:
  batch_size: 32
learner:
  lr: 1e-4
  max_grad_norm: 10.0
  target_every: 1000
  double: false
  huber_delta: 1.0
