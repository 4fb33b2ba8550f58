# JAX. A map of SMAX, named by env.id, against its scripted enemy. A team.
_target_: rlrun.tasks.jaxmarl.smax_env
id: 3m
manager: jax
extra: jaxmarl
