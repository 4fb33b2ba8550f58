# Uniform replay on the device.
_target_: rlrun.buffers.uniform.UniformReplay
capacity: 100_000 # transitions
batch_size: 64 # windows in one batch
