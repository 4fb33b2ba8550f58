"""`hydra/launcher=batched`, rlrun's default launcher.

Hydra imports this at every start of any program, so it imports nothing of rlrun. A job is a batch
of runs, and rlrun's task function knows how to run many of them on this machine.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.core.utils import JobReturn, JobStatus
from hydra.plugins.launcher import Launcher


@dataclass
class BatchedLauncherConfig:
    _target_: str = "hydra_plugins.rlrun_launcher.BatchedLauncher"
    workers: int | None = None
    width: int | None = None


class BatchedLauncher(Launcher):
    def __init__(self, workers: int | None, width: int | None) -> None:
        self.workers = workers  # The width has gone into the plan already.

    def setup(self, *, hydra_context: Any, task_function: Any, config: Any) -> None:
        self.task = task_function

    def launch(
        self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int
    ) -> list[JobReturn]:
        self.task.run_here(self.workers)
        return [JobReturn(overrides=job, status=JobStatus.COMPLETED) for job in job_overrides]


ConfigStore.instance().store("batched", BatchedLauncherConfig, "hydra/launcher", provider="rlrun")
