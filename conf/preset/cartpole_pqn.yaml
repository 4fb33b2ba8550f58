# @package _global_
# A high λ propagates the rare terminations far back.
model:
  hidden: [64, 64]
policy:
  eps_end: 0.1
learner:
  q_lambda: 0.95
