# With probability eps a random legal choice, otherwise softmax(Q / alpha), per dimension.
_target_: rlrun.policies.eps_greedy.EpsSoftmax
eps_decay_steps: ${share_of_steps:0.2}
