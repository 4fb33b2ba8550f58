# JAX. Any env of XLand-MiniGrid, named by env.id.
_target_: rlrun.tasks.xland.xland_env
id: MiniGrid-EmptyRandom-5x5
manager: jax
extra: xland
