# @package _global_
# 25 episodes suffice. With one-step returns, some seeds are not yet up by then.
train:
  steps: 5000
  warmup: 200
learner:
  target_entropy: -1.0
  gamma: 0.98
  n_step: 3
