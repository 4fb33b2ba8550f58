# JAX. Accelerate, turn or brake, to stop on a target; a choice with parameters.
_target_: rlrun.tasks.moving.Moving
manager: jax
