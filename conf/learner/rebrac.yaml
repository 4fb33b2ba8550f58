# TD3 with penalties for leaving the data's actions.
_target_: rlrun.learners.rebrac.ReBRACLearner
