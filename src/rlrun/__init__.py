"""Train reinforcement-learning agents, and load them.

The names in `__all__` are the public Python interface. They are imported on first use, so that the
command line starts without JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rlrun.api import evaluate, export, load, report, resume, train
    from rlrun.core.component import component
    from rlrun.core.errors import Interrupted, RunError, UsageError
    from rlrun.core.types import Outcome
    from rlrun.inference.scores import Evaluation
    from rlrun.inference.trained_agent import AgentEpisode, TrainedAgent
    from rlrun.runs.result import Estimate, Result
    from rlrun.spaces.kinds import Box, Choices, Continuous, Parts
    from rlrun.spaces.signature import Spaces
    from rlrun.training.callbacks import Run

__all__ = [
    "AgentEpisode",
    "Box",
    "Choices",
    "Continuous",
    "Estimate",
    "Evaluation",
    "Interrupted",
    "Outcome",
    "Parts",
    "Result",
    "Run",
    "RunError",
    "Spaces",
    "TrainedAgent",
    "UsageError",
    "component",
    "evaluate",
    "export",
    "load",
    "report",
    "resume",
    "train",
]

_NAMES_BY_MODULE = {
    "core.component": ("component",),
    "core.errors": ("Interrupted", "RunError", "UsageError"),
    "spaces.signature": ("Spaces",),
    "spaces.kinds": ("Box", "Choices", "Continuous", "Parts"),
    "core.types": ("Outcome",),
    "api": ("evaluate", "export", "load", "report", "resume", "train"),
    "inference.trained_agent": ("AgentEpisode", "TrainedAgent"),
    "inference.scores": ("Evaluation",),
    "runs.result": ("Estimate", "Result"),
    "training.callbacks": ("Run",),
}


def __getattr__(name: str) -> Any:
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(importlib.import_module(f"rlrun.{module}"), name)
    raise AttributeError(f"module 'rlrun' has no attribute '{name}'")
