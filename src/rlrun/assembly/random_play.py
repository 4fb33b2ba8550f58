"""A little random play in a setup's env, to measure it."""

from collections.abc import Generator
from contextlib import closing

from rlrun.assembly.build import Setup
from rlrun.assembly.envs import gymnasium_factory
from rlrun.core.types import Obs
from rlrun.envs.python.manager import PythonEnv
from rlrun.envs.python.sync import SyncVectorEnv
from rlrun.envs.python.vector import Episode, Start
from rlrun.loops.evaluation import random_policy
from rlrun.loops.records import read_obs


def random_steps(
    setup: Setup, episode: Episode, most: int
) -> Generator[tuple[Obs, float, bool], None, None]:
    """From `episode` on: each step's observation, its reward, and whether it ends an episode."""
    spaces, act = setup.agent.spaces, random_policy(setup.agent.spaces, [episode])
    if isinstance(setup.env, PythonEnv):
        envs = setup.env.open(1)
    else:
        envs = SyncVectorEnv(gymnasium_factory(setup.config.env, False), spaces, range(1))
    with closing(envs):
        records = envs.start({0: Start(episode)})
        for _ in range(most):
            obs = read_obs(spaces, records)
            records = envs.step(act(obs))
            yield obs, records["reward"][0], records["terminated"][0] or records["truncated"][0]
