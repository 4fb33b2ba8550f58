# Q-learning of a categorical distribution of returns.
defaults: [parts/bootstrap, _self_]
_target_: rlrun.learners.distributional.C51Learner
double: true
atoms: 51
v_min: -10.0 # the support should cover the discounted returns
v_max: 10.0
