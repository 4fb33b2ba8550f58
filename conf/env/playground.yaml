# JAX. Any env of MuJoCo Playground, named by env.id.
_target_: rlrun.tasks.playground.playground_env
id: CartpoleBalance
manager: jax
extra: playground
