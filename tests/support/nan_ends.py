"""A JAX env that shows NaN once its episode is over."""

import jax.numpy as jnp

import rlrun


@rlrun.component
class Vanishing:
    terminates: bool = True

    max_episode_steps = 3
    spaces = rlrun.Spaces(
        rlrun.Parts((rlrun.Box((1,)), rlrun.Box((1,))), ("time", "place")), rlrun.Choices.of(2)
    )

    def reset(self, key):
        return jnp.zeros(1), {"time": jnp.zeros(1), "place": jnp.zeros(1)}

    def step(self, time, action, key):
        time += 1
        obs = {"time": time, "place": jnp.where(time >= 3, jnp.nan, time)}
        return time, rlrun.Outcome(obs, 1.0, (time >= 3) & self.terminates, False)
