# JAX. Any env of JaxMARL, named by env.id. A team.
_target_: rlrun.tasks.jaxmarl.jaxmarl_env
id: MPE_simple_spread_v3
manager: jax
extra: jaxmarl
