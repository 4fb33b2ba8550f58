"""Saving a run's last state, its best model and its expert's transitions."""

import logging
from typing import Any

import jax
import numpy as np

from rlrun.actor import Deployed
from rlrun.agent import Agent
from rlrun.core.errors import RunError, UsageError
from rlrun.runs import checkpoint
from rlrun.runs.checkpoint import Checkpoint, Header
from rlrun.runs.dataset import DatasetNote
from rlrun.runs.files import set_aside
from rlrun.runs.folder import RunFolder

log = logging.getLogger(__name__)


class Checkpointer:
    def __init__(self, folder: RunFolder, step: int) -> None:
        self.folder, self.last_step = folder, step
        # The best model may be newer than the last checkpoint, and a worse one must not replace it.
        best, self.best_return = folder.checkpoint("best"), None
        try:
            if best.exists():
                self.best_return = Checkpoint(best).header.counters.best_eval_return
        except UsageError as error:
            log.warning(f"{error} It is kept as {set_aside(best).name}, and the run goes on.")

    def begin(self, header: Header, agent: Agent, dataset: str | None) -> str | None:
        """Of a `dataset` only the place and a hash are kept. Returns that hash."""
        self.folder.checkpoint("last").parent.mkdir(exist_ok=True)
        if agent.expert is None or self.folder.expert_file.exists():
            return None
        if not dataset:
            checkpoint.save(self.folder.expert_file, header, agent.expert)
            return None
        note = DatasetNote.of(dataset, agent.expert)
        if not self.folder.dataset_file.exists():
            note.write(self.folder)
        return note.sha256

    def save_last(self, header: Header, deployed: Deployed, snapshot: dict[str, Any]) -> None:
        checkpoint.save(self.folder.checkpoint("last"), header, {"actor": deployed, **snapshot})
        self.last_step = header.step

    def save_if_best(self, header: Header, deployed: Deployed, score: float) -> None:
        if self.best_return is None or score >= self.best_return:
            checkpoint.save(self.folder.checkpoint("best"), header, {"actor": deployed})
            self.best_return = score


def require_finite(deployed: Deployed, step: int) -> None:
    if not all(np.isfinite(np.asarray(leaf)).all() for leaf in jax.tree.leaves(deployed)):
        raise RunError(
            f"The loss's gradient made the parameters NaN or infinite by step {step}. "
            "A lower learner.lr may help."
        )
