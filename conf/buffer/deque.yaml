# Uniform replay in host memory, for when the device is too small.
_target_: rlrun.buffers.uniform.HostReplay
batch_size: ${with_memory:16,64}
