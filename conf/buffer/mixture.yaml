# Half an expert's transitions with reward 1, half the agent's own with reward 0.
_target_: rlrun.buffers.expert.Mixture
batch_size: ${with_memory:16,64}
