# With probability eps a random legal choice, otherwise softmax(Q / alpha), per dimension.
defaults: [eps_greedy, _self_]
_target_: rlrun.policies.eps_greedy.EpsSoftmax
