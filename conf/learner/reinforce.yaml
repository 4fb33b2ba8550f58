# The policy gradient on whole-episode returns, with no critic.
defaults: [parts/policy, _self_]
_target_: rlrun.learners.reinforce.ReinforceLearner
lr: 3e-3
window: 1000 # of a longer episode, only so many last steps are sure to be learnt from
