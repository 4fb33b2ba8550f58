# Random network distillation: the error in predicting a fixed random network is added to the reward.
_target_: rlrun.addons.rnd.RND
