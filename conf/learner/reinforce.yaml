# The policy gradient on whole-episode returns, with no critic.
defaults: [parts/policy, _self_]
_target_: rlrun.learners.reinforce.ReinforceLearner
lr: 3e-3
window: 1000 # the earlier steps per env that are kept whole until their episode ends
long_episodes: true # keep the gradients of still earlier ones, as three sums per env; false: drop those steps
