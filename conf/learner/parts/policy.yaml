# @package learner
defaults: [adam, _self_]
lr_decay_steps: ${train.steps}
lr_floor: 0.02
adam_eps: 1e-5
max_grad_norm: 0.5
gamma: 0.99
clip: null # how far a probability ratio may move from 1; null: no clipping
entropy_coef: 0.0
normalize_advantage: true
epochs: 1
minibatches: 1
