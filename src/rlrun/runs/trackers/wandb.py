"""Weights & Biases, as its `WANDB_` environment variables configure it."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import wandb

from rlrun.runs.loggers import LoggedRun
from rlrun.runs.result import Status


class WandbLogger:
    def __init__(self) -> None:
        self.run: Any = None

    def open(self, run: LoggedRun) -> None:
        settings = wandb.setup().settings
        is_offline = settings.mode in ("offline", "dryrun")
        self.run = self.run or wandb.init(
            id=run.id,
            name=settings.run_name or run.name,
            project=settings.project or "rlrun",
            group=settings.run_group or run.group,
            tags=[*(settings.run_tags or ()), *run.tags],
            config=run.config,
            allow_val_change=True,  # As when a resumed run has more steps.
            dir=os.environ.get("WANDB_DIR", run.run_dir),
            resume=None if is_offline else "allow",
            reinit="create_new",  # The runs of a batch are open together.
            settings=wandb.Settings(console="off", quiet=True),
        )
        for step, metrics in run.history():
            self.write(step, metrics)
        if is_offline:
            self._remove_earlier_offline_copies()

    def write(self, step: int, metrics: Mapping[str, float]) -> None:
        if step >= self.run.step:  # It has the earlier steps, and would refuse them.
            self.run.log(dict(metrics), step=step)

    def close(self, status: Status) -> None:
        self.run.finish(exit_code=int(status != "finished"))

    def _remove_earlier_offline_copies(self) -> None:
        """An offline run cannot be continued, so the new one has been given the whole history."""
        present = Path(self.run.dir).parent
        for folder in present.parent.glob(f"offline-run-*-{self.run.id}"):
            if folder != present:
                shutil.rmtree(folder)
