# JAX. Drive a weak car up a hill; 3 actions.
_target_: rlrun.tasks.mountaincar.MountainCar
id: MountainCar-v0
manager: jax
