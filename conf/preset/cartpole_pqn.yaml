# @package _global_
# A high λ propagates the rare terminations far back.
model:
  hidden: [64, 64]
policy:
  eps_end: 0.1
learner:
  normalize_value: false
  q_lambda: 0.95
env:
  normalize_obs: false
