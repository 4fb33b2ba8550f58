# With probability eps a random legal choice, decided per env and per dimension.
_target_: rlrun.policies.eps_greedy.EpsGreedy
eps_start: 1.0
eps_end: 0.05
eps_decay_steps: ${share_of_steps:0.2}
schedule: linear # linear or exponential
