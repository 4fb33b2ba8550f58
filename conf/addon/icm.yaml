# Curiosity: the error of a learnt forward model is added to the reward.
_target_: rlrun.addons.icm.ICM
scale: 0.1 # the weight of that error, which starts near 0.5; 0 is the control experiment
lr: 1e-3 # its own learning rate
features: 32 # the size of the embedding that both models work on
hidden: 64 # the width of both models
updates: 1 # gradient steps on each batch
