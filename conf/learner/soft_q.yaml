# Soft Q-learning.
defaults: [q, _self_]
_target_: rlrun.learners.q.SoftQLearner
double: false
alpha: 0.1 # the temperature, in units of reward
