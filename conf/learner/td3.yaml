# Twin critics, a smoothed target and a delayed deterministic policy.
_target_: rlrun.learners.td3.TD3Learner
