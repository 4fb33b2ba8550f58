# Soft Q-learning.
defaults: [q, _self_]
_target_: rlrun.learners.sql.SoftQLearner
target_every: 500
double: false
normalize_value: false
alpha: 0.1 # the temperature, in units of reward
