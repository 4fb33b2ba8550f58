# @package _global_
# A decaying learning rate stabilises the final model.
learner:
  lr_decay_steps: ${train.steps}
  lr_floor: 0.01
  n_step: 3
