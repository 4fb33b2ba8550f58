# @package learner
lr: 1e-3 # Adam's learning rate; 0 freezes the model
lr_decay_steps: null # over which lr falls linearly to its floor; null: no decay
lr_floor: 0.0 # the last learning rate, as a share of lr
adam_eps: 1e-8 # Adam's ε
max_grad_norm: null # gradients are scaled down to this norm; null: never
