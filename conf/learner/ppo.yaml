# The clipped surrogate with a critic and GAE, in several epochs.
defaults: [a2c, _self_]
lr: 3e-4
clip: 0.2
normalize_advantage: true
gae_lambda: 0.95
epochs: 4
minibatches: 4
