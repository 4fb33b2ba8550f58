# Q-learning of a team's value, which is mixed from its agents' values.
_target_: rlrun.learners.qmix.QMIXLearner
