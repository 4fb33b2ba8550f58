# Q-learning with a target network; double and n-step are options.
_target_: rlrun.learners.dqn.DQNLearner
