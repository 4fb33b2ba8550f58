# TD3 with penalties for leaving the data's actions.
defaults: [td3, _self_]
_target_: rlrun.learners.rebrac.ReBRACLearner
actor_penalty: null # on the actor's squared distance from the data's action, beside Q in units of its mean size; null: 0.01 for varied actions, and far more for an expert's
critic_penalty: 0.01 # on the target action's from the data's next, in units of the mean reward; 0 is TD3+BC
