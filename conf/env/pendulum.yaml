# JAX. Swing a pendulum up; 1 continuous action.
_target_: rlrun.tasks.pendulum.Pendulum
id: Pendulum-v1
manager: jax
