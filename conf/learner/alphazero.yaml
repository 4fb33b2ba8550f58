# One network learns the search's move probabilities, and the value for the player to move.
_target_: rlrun.learners.alphazero.AlphaZeroLearner
lr_decay_steps: ${train.steps}
