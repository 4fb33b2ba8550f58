# JAX. CartPole without its velocities. It needs memory.
_target_: rlrun.tasks.no_velocity.CartPoleNoVelocity
manager: jax
