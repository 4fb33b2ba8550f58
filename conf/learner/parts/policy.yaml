# @package learner
defaults: [adam, _self_]
lr_decay_steps: ${train.steps}
lr_floor: 0.02
adam_eps: 1e-5
max_grad_norm: 0.5
gamma: 0.99 # the discount
clip: null # how far a probability ratio may move from 1; null: no clipping
entropy_coef: 0.0 # the weight of the entropy bonus
normalize_advantage: true # within each minibatch
initial_std: 0.5 # a Box policy's first standard deviation, for actions scaled to [-1, 1]
bounds_coef: 0.1 # the weight of a penalty on a Box policy's mean beyond the bounds; null: none
epochs: 1 # passes over a batch
minibatches: 1 # gradient steps in each pass
