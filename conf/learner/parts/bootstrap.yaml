# @package learner
defaults: [adam, _self_]
gamma: 0.99 # the discount
n_step: 1 # steps before the bootstrap; soft Q-learning and SAC leave out the entropy of those between
target_every: 500 # the period of the target network's update
target_unit: steps # what target_every counts: env steps, summed over all envs, or gradient updates
tau: 1.0 # how far each update moves the target network; 1 copies
