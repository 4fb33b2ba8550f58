# The likelihood of an expert's actions.
_target_: rlrun.learners.bc.BCLearner
