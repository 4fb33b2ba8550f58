# JAX. Swing two links above a line; 3 actions.
_target_: rlrun.tasks.acrobot.Acrobot
id: Acrobot-v1
manager: jax
