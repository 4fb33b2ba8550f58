# @package learner
optimizer: adam # or with arguments, as in {_target_:adamw,weight_decay:0.01} or {_target_:optax.lion}
lr: 1e-3 # the learning rate; 0 freezes the weights
lr_decay_steps: null # env steps over which lr falls linearly to its floor; null: no decay
lr_floor: 0.0 # the last learning rate, as a fraction of lr
lr_restarts: [] # [first step, last step] of each further decay; extending a run adds one
adam_eps: 1e-8 # the ε of adam, adamw and rmsprop
max_grad_norm: null # gradients are scaled down to this norm; null: never
