# Q-learning for each agent of a team, on its own reward.
defaults: [q, _self_]
_target_: rlrun.learners.idqn.IDQNLearner
