# Off-policy n-step Q(σ), by plain gradient steps.
_target_: rlrun.learners.qsigma.QSigmaLearner
lr: 0.1 # the step size; 0 freezes the model
gamma: 0.99 # the discount
n_step: 3 # steps before the bootstrap
sigma: 0.5 # 0 is tree backup, 1 is Sarsa; random: 0 or 1 at each step
target_eps: 0.1 # the ε of the policy whose values are learnt
average_errors: true # an entry that several envs visit at once moves by the mean of their errors; false: by the sum
