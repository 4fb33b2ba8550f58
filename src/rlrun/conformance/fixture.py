"""The small runs on the probe env that the checks share."""

import dataclasses
import functools
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rlrun.assembly.build import needs_python_loop
from rlrun.assembly.fit import is_for_teams
from rlrun.buffers.hindsight import HindsightReplay
from rlrun.config.overrides import as_text
from rlrun.config.request import Request
from rlrun.config.schema import Config
from rlrun.config.validate import part_class
from rlrun.core import nested
from rlrun.core.errors import UsageError
from rlrun.networks.network import Network
from rlrun.pipelines.train import train
from rlrun.protocols import Buffer, Learner, Recurrent
from rlrun.runs.result import Result
from rlrun.tasks.cue import Cue, GoalCue, Kind, TeamCue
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
            "hybrid": "hybrid",
        }
        return [kind for kind, actions in needs.items() if actions in takes]

    @property
    def is_for_teams(self) -> bool:
        return is_for_teams(part_class("learner", self.config.learner))

    @property
    def needs_goals(self) -> bool:
        buffer = part_class("buffer", self.config.buffer)
        return buffer is not None and issubclass(buffer, HindsightReplay)

    @property
    def memories(self) -> list[bool]:
        """Whether it is checked without memory, with it, or both ways."""
        model, learner = (
            part_class(group, getattr(self.config, group)) for group in ("model", "learner")
        )
        if self.config.model.get("memory", "none") != "none":
            return [True]
        can_remember = model and issubclass(model, Network) and isinstance(learner, Recurrent)
        return [False, True] if can_remember and not self.needs_goals else [False]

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
    remembers: bool = False
    """Whether the agent has memory, and the probe needs that."""

    @property
    def probe(self) -> Cue | TeamCue:
        if self.subject.needs_goals:
            return GoalCue(self.kind)
        return (TeamCue if self.subject.is_for_teams else Cue)(self.kind, self.remembers)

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
        given = self.subject.config.model.get("memory", "none")
        memory = ["model.memory=gru"] * (self.remembers and given == "none")
        config = self.subject.request(memory).config()
        # Acting on clipped samples of a wide Gaussian is biased until its std has shrunk.
        steps = 16_000 if self.kind in ("continuous", "hybrid") else 4800
        steps *= 2 if self.remembers and self.subject.is_for_teams else 1
        steps = 1600 if _updates_at_each_step(config) else steps
        values = _small_and_quick(config) | {
            "env._target_": f"{Cue.__module__}.{type(self.probe).__name__}",
            "env.kwargs.hidden": self.probe.hidden,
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
            expert = Subject([f"algo={'onppo' if self.probe.spaces.box else 'dqn'}"])
            values["expert.model_path"] = (
                dataclasses.replace(self, subject=expert, loop="JAX").train().run_dir
            )
        return memory + [as_text(key, value) for key, value in values.items()]


def _updates_at_each_step(config: Config) -> bool:
    """With memory a replay's recipe takes a few steps between updates, which the fixture undoes."""
    learner = part_class("learner", config.learner)
    return config.train.rollout == 1 or not (
        isinstance(learner, Learner) and "rollout" in learner.reads
    )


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
        "learner.initial_alpha": 0.05,
        "learner.window": min(config.learner.get("window", 1), 4),
        "buffer.capacity": min(max(config.buffer.get("capacity", 0) // 40, 100), 600),
        "buffer.batch_size": 32,
        "buffer.sequence_length": 4,
        "buffer.burn_in": 2,
        "model.memory_size": 16,
        "train.warmup": min(config.train.warmup, 100),
        "train.rollout": 1 if _updates_at_each_step(config) else min(config.train.rollout, 8),
        "train.updates": min(config.train.updates, 4),
    }
    if config.model.get("batch_norm"):
        # The statistics of a small batch are noisy, and no target network smooths them.
        wanted |= {"buffer.batch_size": 256, "learner.gamma": 0.1, "learner.policy_delay": 1}
    if config.model.get("memory", "none") != "none" and config.learner.get("minibatches", 1) > 4:
        # Many steps on one sequence each can drive a policy into a wrong answer for good.
        wanted |= {"learner.epochs": 4, "learner.minibatches": 2}
    keys = nested.flatten(config.to_dict())
    return {key: value for key, value in wanted.items() if key in keys}
