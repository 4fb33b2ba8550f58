"""Six bits to flip until they match a goal, in Python and in JAX, with no `compute_terminated`."""

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np

import rlrun

BITS = 6


class Rules:
    """Flipping bit n burns `fuel * n`. With `crash`, flipping bit 0 ends the episode."""

    def compute_reward(self, achieved_goal, desired_goal, info):
        wrong = (achieved_goal != desired_goal).sum(axis=-1)
        reward = -0.5 * wrong if self.dense else (wrong == 0) + self.miss
        if self.reads == "is_success":
            return 1.0 * info["is_success"]
        if self.reads == "factor":
            return reward * (1 - info["fuel"])
        if self.reads == "item":
            return reward - info["fuel"]
        return reward - info.get("fuel", 0) if self.reads == "get" else reward

    def result(self, bits, goal, action):
        reached = (bits == goal).all()
        info = {"fuel": self.fuel * action, "is_success": reached}
        reward = self.compute_reward(bits, goal, info) + self.bonus * reached
        reward -= 0 if self.reads else info["fuel"]
        return reward, (reached & self.ends) | ((action == 0) & self.crash), info


@rlrun.component
class JaxBits(Rules):
    ends: bool = True
    crash: bool = False
    dense: bool = False
    miss: float = 0.0
    fuel: float = 0.0
    bonus: float = 0.0
    reads: str = ""

    max_episode_steps = BITS
    spaces = rlrun.Spaces(
        rlrun.Parts((rlrun.Box((BITS,)),) * 2, ("achieved_goal", "desired_goal")),
        rlrun.Choices.of(BITS),
    )

    def reset(self, key):
        bits, differs = jax.random.bernoulli(key, shape=(2, BITS))
        goal = bits ^ (differs | ~differs.any())
        state = {"achieved_goal": jnp.float32(bits), "desired_goal": jnp.float32(goal)}
        return state, state

    def step(self, state, action, key):
        bits = jnp.abs(state["achieved_goal"] - (jnp.arange(BITS) == action))
        state = state | {"achieved_goal": bits}
        reward, terminated, info = self.result(bits, state["desired_goal"], action)
        return state, rlrun.Outcome(state, reward, terminated, False, info=info)


class Bits(Rules, gym.Env):
    bits = gym.spaces.Box(0, 1, (BITS,))
    observation_space = gym.spaces.Dict(achieved_goal=bits, desired_goal=bits)
    action_space = gym.spaces.Discrete(BITS)

    def __init__(self, moves=False, **rules):
        """With `moves`, reaching a goal shows a new one at once."""
        vars(self).update(vars(JaxBits(**rules)), moves=moves)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.here, self.time = self.np_random.integers(2, size=BITS), 0
        self.draw_goal()
        return self.show(), {}

    def step(self, action):
        self.here, self.time = self.here ^ (np.arange(BITS) == action), self.time + 1
        reward, terminated, info = self.result(self.here, self.goal, action)
        if self.moves and info["is_success"]:
            self.draw_goal()
        return self.show(), reward, terminated, self.time == BITS, info

    def draw_goal(self):
        self.goal = self.here ^ (self.np_random.integers(1, 2**BITS) >> np.arange(BITS) & 1)

    def show(self):
        return {"achieved_goal": np.float32(self.here), "desired_goal": np.float32(self.goal)}


PYTHON = "env=gym env.manager=base env.id=support.goal_variants:Bits buffer=her"
JAX = "env=gym env.manager=jax env._target_=support.goal_variants:JaxBits buffer=her"
