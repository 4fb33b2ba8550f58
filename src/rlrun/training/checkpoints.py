"""Saving a run's last state, its best model and its expert's transitions."""

import logging
from typing import Any, NamedTuple

import jax
import numpy as np

from rlrun.actor import Deployed
from rlrun.agent import Agent
from rlrun.core.errors import RunError, UsageError
from rlrun.runs import checkpoint
from rlrun.runs.checkpoint import Checkpoint, Counters, Header
from rlrun.runs.dataset import DatasetNote
from rlrun.runs.files import set_aside
from rlrun.runs.folder import RunFolder

log = logging.getLogger(__name__)


class Rank(NamedTuple):
    """Keeping the limits comes before any score."""

    within_limits: float
    """0, or minus the excess over them."""
    score: float


class Checkpointer:
    def __init__(self, folder: RunFolder, step: int) -> None:
        self.folder, self.last_step = folder, step
        # The best model may be newer than the last checkpoint, and a worse one must not replace it.
        best, self.best_rank = folder.checkpoint("best"), None
        try:
            if best.exists():
                self.best_rank = best_rank(Checkpoint(best).header.counters)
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
        if header.counters.evidence.chosen is None:  # An extended run's earlier choice is outdated.
            self.folder.checkpoint("chosen").unlink(missing_ok=True)

    def save_if_best(self, header: Header, deployed: Deployed, rank: Rank) -> None:
        if self.best_rank is None or rank >= self.best_rank:
            self.save_model("best", header, deployed)
            self.best_rank = rank

    def save_model(self, which: str, header: Header, deployed: Deployed) -> None:
        checkpoint.save(self.folder.checkpoint(which), header, {"actor": deployed})

    def best_before(self, step: int, like: Deployed) -> Deployed | None:
        """None if the best weights are those of `step`, or if there are none."""
        saved = Checkpoint(self.folder.checkpoint("best")) if self.best_rank else None
        return saved.fill({"actor": like})["actor"] if saved and saved.header.step < step else None


def best_rank(counters: Counters) -> Rank | None:
    score = counters.best_eval_return
    return None if score is None else Rank(-counters.best_excess, score)


def require_finite(deployed: Deployed, step: int) -> None:
    if not all(np.isfinite(np.asarray(leaf)).all() for leaf in jax.tree.leaves(deployed)):
        raise RunError(
            f"The loss's gradient made the parameters NaN or infinite by step {step}. "
            "A lower learner.lr may help."
        )
