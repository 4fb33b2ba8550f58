# JAX. Balance a pole for 500 steps; 2 actions.
_target_: rlrun.tasks.cartpole.CartPole
id: CartPole-v1
manager: jax
