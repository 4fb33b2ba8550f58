# @package _global_
# SAC with the usual networks and no normalising.
defaults: [td3, _self_]
learner:
  initial_alpha: 1.0
