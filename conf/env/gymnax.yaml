# JAX. Any env of gymnax, named by env.id.
_target_: rlrun.tasks.gymnax.gymnax_env
id: CartPole-v1
manager: jax
extra: gymnax
