# Q-learning of the quantiles of returns.
defaults: [parts/bootstrap, _self_]
_target_: rlrun.learners.distributional.QuantileLearner
double: true
atoms: 32
huber_delta: 1.0
