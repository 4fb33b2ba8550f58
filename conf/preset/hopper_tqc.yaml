# @package _global_
# As hopper_sac. The paper drops five quantiles for this env.
train:
  warmup: 5000
learner:
  target_entropy: -1.0
  policy_delay: 2
  dropped_atoms: 5
