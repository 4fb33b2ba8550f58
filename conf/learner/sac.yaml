# Soft actor-critic: twin critics and a tuned temperature.
_target_: rlrun.learners.sac.SACLearner
