# SAC with no target networks, for a model with batch_norm.
_target_: rlrun.learners.crossq.CrossQLearner
