# @package learner
defaults: [adam, _self_]
gamma: 0.99 # the discount
n_step: 1 # steps before the bootstrap
target_every: 500 # steps between moves of the target network, however many envs there are
tau: 1.0 # how far each move goes
