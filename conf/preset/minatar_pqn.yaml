# @package _global_
# Tuned on Breakout, where a dense layer learnt as well as a convolution in far less time.
env:
  normalize_obs: false
  num_envs: 128
model:
  images: flatten
  hidden: [128]
train:
  steps: 4_000_000
learner:
  normalize_value: false
  lr: 5e-4 # good: 5e-4 to 1e-3
  epochs: 2
  minibatches: 32
