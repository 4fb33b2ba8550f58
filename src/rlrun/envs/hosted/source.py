"""A hosted env as the config describes it, from which pools are opened."""

import dataclasses
from typing import Literal

from rlrun.core.signature import Spaces
from rlrun.envs.hosted.envpool import EnvPool, EnvPoolRecipe
from rlrun.envs.hosted.local import LocalPool
from rlrun.envs.hosted.pool import Pool
from rlrun.envs.hosted.recipe import Recipe
from rlrun.envs.hosted.workers import WorkerPool


@dataclasses.dataclass(frozen=True)
class HostedEnv:
    recipe: Recipe | EnvPoolRecipe
    spaces: Spaces
    manager: Literal["base", "subprocess", "envpool"]
    num_workers: int
    shared_memory: bool
    timeout: float

    def open(self, envs: int) -> Pool:
        workers = min(self.num_workers, envs)
        if isinstance(self.recipe, EnvPoolRecipe):
            return EnvPool(self.recipe, self.spaces, envs, workers)
        if self.manager == "subprocess":
            return WorkerPool(
                self.recipe, self.spaces, envs, workers, self.shared_memory, self.timeout
            )
        return LocalPool(self.recipe, self.spaces, range(envs))
