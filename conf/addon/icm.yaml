# Curiosity: the error of a learnt forward model is added to the reward.
_target_: rlrun.addons.icm.ICM
