"""A Python env as the config describes it, from which vector envs are made."""

import dataclasses
from typing import Literal

from rlrun.envs.python.envpool import EnvPool, EnvPoolFactory
from rlrun.envs.python.factory import EnvFactory
from rlrun.envs.python.sync import SyncVectorEnv
from rlrun.envs.python.vector import VectorEnv
from rlrun.envs.python.workers import SubprocessVectorEnv
from rlrun.spaces.signature import Spaces


@dataclasses.dataclass(frozen=True)
class PythonEnv:
    factory: EnvFactory | EnvPoolFactory
    spaces: Spaces
    manager: Literal["base", "subprocess", "envpool"]
    num_workers: int
    shared_memory: bool
    timeout: float
    in_loop: bool
    """Whether a compiled loop may step it, which happens on another thread than the main one."""
    refusals: tuple[str, ...] = ()
    """Why a new run must not start. A stored one still opens."""
    step_s: float = dataclasses.field(default=0.0, compare=False)
    """The time of the quickest of a few steps."""

    def open(self, envs: int) -> VectorEnv:
        workers = min(self.num_workers, envs)
        if isinstance(self.factory, EnvPoolFactory):
            return EnvPool(self.factory, self.spaces, envs, workers)
        if self.manager == "subprocess":
            return SubprocessVectorEnv(
                self.factory, self.spaces, envs, workers, self.shared_memory, self.timeout
            )
        return SyncVectorEnv(self.factory, self.spaces, range(envs))
