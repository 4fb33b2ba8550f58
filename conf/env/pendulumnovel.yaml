# JAX. Pendulum without its velocity. It needs memory.
_target_: rlrun.tasks.no_velocity.PendulumNoVelocity
manager: jax
