# JAX. Match the choice shown in each of 18 dimensions; the best return is 10.
_target_: rlrun.tasks.multimatch.MultiMatch
manager: jax
