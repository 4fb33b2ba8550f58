# Uniform replay in host memory, for when the device is too small.
defaults: [uniform, _self_]
_target_: rlrun.buffers.uniform.HostReplay
