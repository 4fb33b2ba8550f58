# Off-policy n-step Q(σ), by plain gradient steps.
_target_: rlrun.learners.qsigma.QSigmaLearner
