# Q-learning for each agent of a team, on its own reward.
_target_: rlrun.learners.idqn.IDQNLearner
