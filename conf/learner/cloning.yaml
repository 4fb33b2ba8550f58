# The likelihood of an expert's actions.
defaults: [parts/adam, _self_]
_target_: rlrun.learners.bc.BCLearner
