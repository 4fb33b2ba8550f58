# Samples the learner's distribution, and in evaluation takes its mode.
_target_: rlrun.policies.stochastic.Stochastic
