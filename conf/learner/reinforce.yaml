# The policy gradient on whole-episode returns, with no critic.
_target_: rlrun.learners.reinforce.ReinforceLearner
lr_decay_steps: ${train.steps}
