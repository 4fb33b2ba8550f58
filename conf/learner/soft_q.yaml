# Soft Q-learning.
_target_: rlrun.learners.sql.SoftQLearner
