# Replay in proportion to the size of each transition's last TD error.
defaults: [uniform, _self_]
_target_: rlrun.buffers.prioritized.PrioritizedReplay
beta_steps: ${train.steps}
