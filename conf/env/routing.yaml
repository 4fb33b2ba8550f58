# JAX. Visit random points and return; the action picks the next. The return is minus the length.
_target_: rlrun.tasks.routing.Routing
manager: jax
picks: stops
kwargs:
  size: 20
