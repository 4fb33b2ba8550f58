# Replay in proportion to the size of each transition's last error.
defaults: [uniform, _self_]
_target_: rlrun.buffers.prioritized.PrioritizedReplay
alpha: 0.6 # the power of a window's error that is its priority; 0 is uniform
beta_start: 0.4 # the power of the importance weights, which rises to 1
beta_steps: ${train.steps} # over which that power rises
min_priority: 1e-3 # added to each error
