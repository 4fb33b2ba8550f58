# The policy gradient with a critic and GAE.
_target_: rlrun.learners.ppo.PPOLearner
lr: 3e-3
lr_decay_steps: ${train.steps}
clip: null
normalize_advantage: false
epochs: 1
minibatches: 1
