# Uniform replay on the device.
_target_: rlrun.buffers.uniform.UniformReplay
capacity: 100_000 # transitions
batch_size: ${with_memory:16,64} # windows in one batch; with model.memory, each is a sequence
sequence_length: 16 # with model.memory: the steps of a sequence that are learnt from
burn_in: 4 # with model.memory: the steps before those, which only bring the stored carry up to date
episode_steps: null # with images: it holds its capacity while episodes are this long on average; null: measured by random play
