# @package _global_
# The example model, policy, buffer and DQN learner. Actions: discrete, multi-discrete.
defaults:
  - override /model: residual
  - override /policy: runner_up
  - override /buffer: combined
  - override /learner: mellowmax
