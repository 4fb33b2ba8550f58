# With probability eps a random legal choice, decided per env and per dimension.
_target_: rlrun.policies.eps_greedy.EpsGreedy
eps_decay_steps: ${share_of_steps:0.2}
