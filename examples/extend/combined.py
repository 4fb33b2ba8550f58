"""A buffer: combined experience replay (Zhang and Sutton 2017)."""

import jax

import rlrun
from rlrun import parts


@rlrun.component
class Combined(parts.UniformReplay):
    """Uniform replay in which each batch also holds the newest step of one env."""

    def sample(self, ring, window, key, step):
        age_key, env_key = jax.random.split(key)
        ages = jax.random.randint(age_key, (self.batch_size,), 0, ring.filled)
        envs = jax.random.randint(env_key, (self.batch_size,), 0, ring.envs)
        return ring.windows(ages.at[0].set(0), envs, window)
