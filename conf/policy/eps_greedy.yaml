# With probability eps a random legal choice, decided per env and per dimension.
_target_: rlrun.policies.eps_greedy.EpsGreedy
eps_start: 1.0 # the first ε
eps_end: 0.05 # the last ε
eps_decay_steps: ${share_of_steps:0.2} # env steps over which ε decays
schedule: linear # exponential: end + (start − end)·exp(−step / decay_steps)
