# Hindsight replay, for an env with goals and compute_reward.
_target_: rlrun.buffers.hindsight.HindsightReplay
batch_size: ${with_memory:16,64}
beta_steps: ${train.steps}
