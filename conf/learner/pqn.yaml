# Q(λ) on fresh rollouts, with no target network.
defaults: [parts/adam, _self_]
_target_: rlrun.learners.pqn.PQNLearner
lr_decay_steps: ${train.steps}
lr_floor: 0.02
max_grad_norm: 10.0
gamma: 0.99 # the discount
q_lambda: 0.65 # the λ of Q(λ)
normalize_value: true # learn values in units of their targets' running standard deviation
epochs: 4 # passes over a batch
minibatches: 4 # gradient steps in each pass
