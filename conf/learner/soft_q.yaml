# Soft Q-learning.
defaults: [q, _self_]
_target_: rlrun.learners.sql.SoftQLearner
double: false
alpha: 0.1 # the temperature, in units of reward
