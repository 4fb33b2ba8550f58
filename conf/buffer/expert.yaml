# An expert's transitions alone.
_target_: rlrun.buffers.expert.ExpertOnly
batch_size: ${with_memory:16,64}
