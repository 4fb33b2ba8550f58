# @package _global_
# In a file of its own, since an override in rlrun.yaml would win over that of an experiment.
defaults:
  - override /hydra/launcher: batched
