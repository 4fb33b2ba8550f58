# The clipped surrogate with a critic and GAE, in several epochs.
_target_: rlrun.learners.ppo.PPOLearner
lr_decay_steps: ${train.steps}
