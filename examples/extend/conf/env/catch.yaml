# JAX. Catch a falling ball; 3 actions.
_target_: catch.Catch
manager: jax
