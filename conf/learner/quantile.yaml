# Q-learning of the quantiles of returns.
_target_: rlrun.learners.qrdqn.QRDQNLearner
