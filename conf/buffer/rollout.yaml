# The newest steps of every env, for on-policy learners.
_target_: rlrun.buffers.rollout.Rollout
