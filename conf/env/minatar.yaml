# JAX. A MinAtar game from gymnax, named by env.id.
_target_: rlrun.tasks.gymnax.gymnax_env
id: Breakout-MinAtar
manager: jax
extra: gymnax
