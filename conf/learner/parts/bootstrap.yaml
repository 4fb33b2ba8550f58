# @package learner
defaults: [adam, _self_]
gamma: 0.99
n_step: 1
target_every: 500 # steps between moves of the target network
tau: 1.0 # how far each move goes
