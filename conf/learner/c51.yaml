# Q-learning of a categorical distribution of returns.
defaults: [parts/bootstrap, parts/munchausen, _self_]
_target_: rlrun.learners.c51.C51Learner
double: true # the online network picks the next action, and the target values it
atoms: 51 # points of the support
v_min: null # the lowest of them; null: it follows the discounted returns
v_max: null # the highest; null: likewise
