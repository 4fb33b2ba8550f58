# @package learner
defaults: [adam, _self_]
gamma: 0.99 # the discount
n_step: 1 # steps before the bootstrap
