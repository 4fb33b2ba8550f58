# Replay in proportion to the size of each transition's last TD error.
_target_: rlrun.buffers.prioritized.PrioritizedReplay
batch_size: ${with_memory:16,64}
beta_steps: ${train.steps}
