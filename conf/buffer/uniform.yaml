# Uniform replay on the device.
_target_: rlrun.buffers.uniform.UniformReplay
batch_size: ${with_memory:16,64}
