# rlrun's search. This file lets a config select it and set its keys.
defaults:
  - sampler: tpe
