"""The small runs on the probe env that the checks share."""

import dataclasses
import functools
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rlrun.config.build import needs_python_loop
from rlrun.config.overrides import as_text
from rlrun.config.request import Request
from rlrun.config.schema import Config
from rlrun.config.validate import part_class
from rlrun.core import nested
from rlrun.core.errors import UsageError
from rlrun.core.protocols import Buffer, Learner
from rlrun.envs.tasks.cue import Kind
from rlrun.pipelines.train import train
from rlrun.runs.result import Result
from rlrun.training.progress import OnProgress, ignore_progress

MANAGERS = {"JAX": "jax", "Python": "base"}


@dataclasses.dataclass(frozen=True)
class Subject:
    """An algorithm, as the user's overrides name it. They win over the fixture's own values."""

    texts: Sequence[str]
    config_dirs: Sequence[Path] = ()

    def request(self, before: Sequence[str] = (), after: Sequence[str] = ()) -> Request:
        texts = ["env=cue", "preset=none", *before, *self.texts, *after]
        return Request.of(texts, None, self.config_dirs)

    @functools.cached_property
    def config(self) -> Config:
        for override in Request.of(self.texts, None, self.config_dirs).overrides:
            if (
                nested.is_under(override.key, ("env", "run_dir"))
                and "normalize" not in override.key
            ):
                raise UsageError(
                    f"rlrun conform chooses its own env and folders. Drop {override.key}."
                )
        return self.request().config()

    @property
    def kinds(self) -> list[Kind]:
        """The probe's kinds of action that it takes. The last is the most demanding."""
        learner = part_class("learner", self.config.learner)
        takes = learner.actions if isinstance(learner, Learner) else ("discrete",)
        needs: dict[Kind, str] = {
            "continuous": "continuous",
            "discrete": "discrete",
            "masked": "discrete",
        }
        return [kind for kind, actions in needs.items() if actions in takes]

    @property
    def loops(self) -> list[str]:
        return ["Python"] if needs_python_loop(self.config) else list(MANAGERS)


@dataclasses.dataclass(frozen=True)
class Fixture:
    subject: Subject
    kind: Kind
    loop: str
    folder: Path
    """Where its runs go."""

    def request(self, *changes: str) -> Request:
        return self.subject.request(self.texts, changes)

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    def train(self, *changes: str, on_progress: OnProgress = ignore_progress) -> Result:
        return train(self.request(f"run_dir={self.new_folder()}", *changes), on_progress)

    @functools.cached_property
    def reference(self) -> Result:
        """The run that the others are compared with."""
        return self.train()

    @functools.cached_property
    def texts(self) -> list[str]:
        config = self.subject.config
        # Acting on clipped samples of a wide Gaussian is biased until its std has shrunk.
        steps = 1600 if config.train.rollout == 1 else 16_000 if self.kind == "continuous" else 4800
        values = _small_and_quick(config) | {
            "env.kwargs.kind": self.kind,
            "env.manager": MANAGERS[self.loop],
            "env.num_envs": 4,
            "train.steps": steps,
            "eval.episodes": 16,
            "eval.every": 800,
            "log.every": 160,
            "log.tensorboard": False,
        }
        buffer = part_class("buffer", config.buffer)
        if isinstance(buffer, Buffer) and buffer.gives in ("expert", "mixture"):
            expert = Subject([f"algo={'onppo' if self.kind == 'continuous' else 'dqn'}"])
            values["expert.model_path"] = (
                Fixture(expert, self.kind, "JAX", self.folder).train().run_dir
            )
        return [as_text(key, value) for key, value in values.items()]


def _small_and_quick(config: Config) -> dict[str, Any]:
    """Changes to a recipe's own defaults. A key that its parts lack is left out."""
    # A deterministic actor ends as far from the best action as its last steps were long.
    lr = 0.004 if config.policy["name"] == "gaussian_noise" else 0.01
    wanted = {
        "model.hidden": [32],
        "learner.lr": 0.1 if config.model["name"] == "table" else lr,
        "learner.gamma": 0.5,
        "learner.target_every": 8,
        "learner.tau": 0.5,
        "learner.atoms": 21,
        "learner.v_min": -1,
        "learner.v_max": 3,
        "learner.initial_alpha": 0.05,
        "learner.window": min(config.learner.get("window", 1), 4),
        "buffer.capacity": min(max(config.buffer.get("capacity", 0) // 40, 100), 600),
        "buffer.batch_size": 32,
        "train.warmup": min(config.train.warmup, 100),
        "train.rollout": min(config.train.rollout, 8),
        "train.updates": min(config.train.updates, 4),
    }
    keys = nested.flatten(config.to_dict())
    return {key: value for key, value in wanted.items() if key in keys}
