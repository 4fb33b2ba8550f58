# Q(λ) on fresh rollouts, with no target network.
_target_: rlrun.learners.pqn.PQNLearner
lr_decay_steps: ${train.steps}
