"""A Python env as the config describes it, from which vector envs are made."""

import dataclasses
from typing import Literal

from rlrun.envs.python.envpool import EnvPool, EnvPoolFactory
from rlrun.envs.python.factory import EnvFactory
from rlrun.envs.python.sync import SyncVectorEnv
from rlrun.envs.python.user_vector import UserVectorEnv
from rlrun.envs.python.vector import VectorEnv
from rlrun.envs.python.workers import WorkerPool, WorkerSettings
from rlrun.spaces.signature import Spaces


@dataclasses.dataclass(frozen=True)
class PythonEnv:
    factory: EnvFactory | EnvPoolFactory
    spaces: Spaces
    manager: Literal["base", "subprocess", "ray", "envpool"]
    workers: WorkerSettings
    in_loop: bool
    """Whether a compiled loop may step it, which happens on another thread than the main one."""
    refusals: tuple[str, ...] = ()
    """Why a new run must not start. A stored one still opens."""
    sub_envs: int | None = None
    """If training steps one `VectorEnv` of the user's, how many envs that has."""
    cores: int = dataclasses.field(default=1, compare=False)
    """Those that the run may use."""
    step_s: float = dataclasses.field(default=0.0, compare=False)
    """The time of the quickest of a few steps."""
    why_workers: str = dataclasses.field(default="", compare=False)
    """Empty if they do not suit it."""

    def open(self, envs: int) -> VectorEnv:
        """Envs that each take the seed of any episode."""
        if isinstance(self.factory, EnvPoolFactory):
            return EnvPool(self.factory, self.spaces, envs, min(self.workers.count, envs))
        if self.manager in ("subprocess", "ray"):
            return WorkerPool(self.factory, self.spaces, envs, self.workers)
        return SyncVectorEnv(self.factory, self.spaces, range(envs))

    def open_to_train(self, envs: int) -> VectorEnv:
        if self.sub_envs and isinstance(self.factory, EnvFactory):
            return UserVectorEnv(self.factory, self.spaces, envs)
        return self.open(envs)
