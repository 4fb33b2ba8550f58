# An expert's transitions alone.
_target_: rlrun.buffers.expert.ExpertOnly
batch_size: 64 # windows in one batch
