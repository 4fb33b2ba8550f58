# @package _global_
# Imitation by soft Q-learning on an expert's steps and its own. Actions: discrete, multi-discrete.
defaults:
  - override /policy: eps_softmax
  - override /buffer: mixture
  - override /learner: soft_q
