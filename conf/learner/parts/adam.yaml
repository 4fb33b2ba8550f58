# @package learner
lr: 1e-3 # 0 freezes the model
lr_decay_steps: null # over which lr falls linearly to its floor; null: no decay
lr_floor: 0.0 # as a share of lr
adam_eps: 1e-8
max_grad_norm: null
