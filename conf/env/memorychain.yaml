# JAX. Recall a cue after env.kwargs.length steps; the best return is 1. It needs memory.
_target_: rlrun.tasks.memory_chain.MemoryChain
manager: jax
kwargs:
  length: 8 # steps from the cue to the question
  cues: 2 # and as many actions
