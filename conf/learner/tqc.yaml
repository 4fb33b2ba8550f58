# SAC with critics of quantiles, of which the target drops the highest.
defaults: [sac, _self_]
_target_: rlrun.learners.tqc.TQCLearner
