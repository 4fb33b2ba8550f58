# Q-learning of a categorical distribution of returns.
_target_: rlrun.learners.c51.C51Learner
