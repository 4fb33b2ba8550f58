"""Callbacks: the user's code, called as a run goes, and the view of the run that it gets."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from rlrun.actor import Deployed
from rlrun.assembly.build import Setup
from rlrun.assembly.hooks import EVENTS
from rlrun.config.schema import Config
from rlrun.core import trees
from rlrun.core.errors import RunError, UsageError, blame
from rlrun.inference.trained_agent import TrainedAgent
from rlrun.runs.checkpoint import Counters
from rlrun.runs.folder import RunFolder
from rlrun.system.isolation import Isolation
from rlrun.training.run_log import RunLog


class InTraining(Protocol):
    """What `Run` reads of the trainer's run."""

    step: int
    setup: Setup
    config: Config
    folder: RunFolder
    log: RunLog
    counters: Counters
    deployed: Callable[[], Deployed]


class Run:
    """A run in training, as a callback sees it. Nothing here changes what it learns."""

    def __init__(self, run: InTraining) -> None:
        self._run = run

    @property
    def step(self) -> int:
        """The env steps taken so far."""
        return self._run.step

    @property
    def metrics(self) -> dict[str, float]:
        """The latest value of each metric, such as `eval/return`."""
        return dict(self._run.log.latest)

    @property
    def config(self) -> dict[str, Any]:
        """The whole config, as nested dicts."""
        return self._run.config.to_dict()

    @property
    def run_dir(self) -> Path:
        """The run's folder."""
        return self._run.folder.path

    @property
    def agent(self) -> TrainedAgent:
        """A copy of the agent as it is now, which later training leaves as it is."""
        run = self._run
        deployed = trees.each(lambda x: x if trees.is_key(x) else np.array(x), run.deployed())
        return TrainedAgent._of(run.setup.agent, deployed, run.step, run.config.seed)

    def log(self, metrics: Mapping[str, Any] | str = "", value: Any = None, **named: Any) -> None:
        """Log figures of your own at this step: `log({"gap": 1})`, `log("gap", 1)` or `log(gap=1)`.

        Args:
            metrics: Numbers by their names, or one name.
            value: The number for that one name.
            **named: More numbers.
        """
        given = ({metrics: value} if metrics else {}) if isinstance(metrics, str) else metrics
        row = {str(name): np.asarray(x) for name, x in {**given, **named}.items()}
        for name, array in row.items():
            if array.size != 1 or array.dtype.kind not in "biuf":
                raise UsageError(f"The metric {name} must be one number, not {array!r}.")
            if name == "step":
                raise UsageError("A metric cannot be called step: each line of the log has that.")
        if row:
            self._run.log.write(self.step, {name: float(x.item()) for name, x in row.items()})

    def stop(self) -> None:
        """End the run at this step. It evaluates, saves and counts as finished."""
        self._run.counters.stopped = True


class Callbacks:
    """After one has raised, none is called again. The run then saves, and fails with `error`."""

    def __init__(self, callbacks: Sequence[Any], run: Run) -> None:
        self.callbacks, self.run, self.isolation = callbacks, run, Isolation()
        self.error: RunError | None = None

    def notify(self, event: str) -> None:
        for callback in self.callbacks:
            is_function = not any(hasattr(callback, each) for each in EVENTS)
            plain = callback if is_function and event == "on_evaluation" else None
            if (method := getattr(callback, event, plain)) is None or self.error:
                continue
            try:
                with self.isolation:
                    method(self.run)
            except (Exception, SystemExit) as error:
                name = getattr(method, "__qualname__", type(callback).__name__)
                self.error = blame(f"The callback {name}", error)
