# @package _global_
# An actor and a critic with none of the defaults' normalising.
env:
  normalize_obs: false
learner:
  initial_std: 1.0
  bounds_coef: null
  normalize_value: false
