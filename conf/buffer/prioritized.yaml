# Replay in proportion to the size of each transition's last TD error.
defaults: [uniform, _self_]
_target_: rlrun.buffers.prioritized.PrioritizedReplay
alpha: 0.6 # the priority exponent: a priority is the TD error to this power; 0 is uniform
beta_start: 0.4 # the first exponent of the importance weights, which rises to 1
beta_steps: ${train.steps} # env steps over which that exponent rises
min_priority: 1e-3 # added to each error
