# Soft actor-critic: twin critics and a tuned temperature.
defaults: [parts/bootstrap, _self_]
_target_: rlrun.learners.sac.SACLearner
lr: 3e-4
target_every: 1
target_unit: updates
tau: 0.005
initial_alpha: 1.0 # the first temperature
tune_alpha: true # move the temperature towards target_entropy
target_entropy: -1.0 # per action dimension
critic_lr: null # the critic's learning rate; null: lr
alpha_lr: null # the temperature's learning rate; null: lr
