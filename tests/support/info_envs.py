"""One task in Python and in JAX, whose `info` is known in advance.

An episode has four steps. A coin, tossed at its start, decides whether the last one pays 1.
"""

import jax
import jax.numpy as jnp

import rlrun
from support.coin import Coin


@rlrun.component
class JaxCoin:
    level: float = 1.0
    size: int = 1

    spaces = rlrun.Spaces(rlrun.Box((2,)), rlrun.Choices.of(2))
    max_episode_steps = None

    def reset(self, key):
        return (jnp.int32(0), jax.random.bernoulli(key)), jnp.array([0, self.level])

    def step(self, state, action, key):
        time, wins = state[0] + 1, state[1]
        pays = (time == 4) & wins
        info = {
            "time": time,
            "level": jnp.full((1, 1), self.level),
            "size": self.size,
            "lost": jnp.nan,
        }
        info |= {"array": jnp.ones(2), "early": jnp.where(time <= 2, 2.5 * time, jnp.nan)}
        info |= {"prize": jnp.where(pays, 7, jnp.nan), "is_success": pays[None]}
        obs = jnp.array([time, self.level])
        return (time, wins), rlrun.Outcome(obs, pays * 1.0, time == 4, False, info=info)


PYTHON = f"env=gym env.manager=base env.id=support.coin:{Coin.__name__}"
JAX = "env=gym env.manager=jax env._target_=support.info_envs:JaxCoin"
MANAGERS = {
    "jax": JAX,
    "wrapped jax": JAX.replace("manager=jax", "manager=base"),
    "base": PYTHON,
    "in the loop": f"{PYTHON} env.in_loop=true",
    "workers": f"{PYTHON.replace('base', 'subprocess')} env.num_workers=2 eval.num_envs=4",
}
