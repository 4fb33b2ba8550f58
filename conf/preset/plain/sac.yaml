# @package _global_
# SAC with the usual networks and no normalising.
defaults: [td3, _self_]
learner:
  target_entropy: -1.0
  initial_alpha: 1.0
