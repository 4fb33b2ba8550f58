# The policy gradient on whole-episode returns, with no critic.
defaults: [parts/policy, _self_]
_target_: rlrun.learners.reinforce.ReinforceLearner
lr: 3e-3
window: 1000 # episodes up to this length are used in full; a longer one may lose its first steps
