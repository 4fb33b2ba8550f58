# Soft Q-learning.
defaults: [q, _self_]
_target_: rlrun.learners.sql.SoftQLearner
