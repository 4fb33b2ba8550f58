# SAC with critics of quantiles, of which the target drops the highest.
_target_: rlrun.learners.tqc.TQCLearner
