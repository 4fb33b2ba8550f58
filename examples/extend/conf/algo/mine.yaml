# @package _global_
# All four example parts together. Actions: discrete, multi-discrete.
defaults:
  - override /model: residual
  - override /policy: runner_up
  - override /buffer: combined
  - override /learner: mellowmax
