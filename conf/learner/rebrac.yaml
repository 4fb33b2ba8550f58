# TD3 with penalties for leaving the data's actions.
defaults: [td3, _self_]
_target_: rlrun.learners.rebrac.ReBRACLearner
