"""The small runs on the probe env that the checks share."""

import dataclasses
import functools
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rlrun.assembly.build import needs_python_loop
from rlrun.assembly.needs import takes_agents
from rlrun.config.overrides import as_text
from rlrun.config.request import Request
from rlrun.config.schema import Config
from rlrun.config.validate import part_class
from rlrun.core import nested
from rlrun.core.errors import UsageError
from rlrun.networks.network import Network
from rlrun.pipelines.train import train
from rlrun.runs.result import Result
from rlrun.tasks.cue import Cue, GoalCue, Kind, PointerCue, TeamCue, TurnCue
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

    def part(self, group: str) -> Any:
        return part_class(group, getattr(self.config, group))

    @property
    def kinds(self) -> list[Kind]:
        """The probe's kinds of action that it takes. The last is the most demanding."""
        if hasattr(self.part("policy"), "search"):
            return ["turns"]
        takes = getattr(self.part("learner"), "actions", ("discrete",))
        needs: dict[Kind, str] = {
            "continuous": "continuous",
            "discrete": "discrete",
            "masked": "discrete",
            "hybrid": "hybrid",
        }
        return [kind for kind, actions in needs.items() if actions in takes]

    @property
    def takes_pointers(self) -> bool:
        """A table has no encoder of sets, and that probe has no goals and one agent."""
        has_goals = hasattr(self.part("buffer"), "goal_env")
        is_network = issubclass(self.part("model"), Network)
        return "discrete" in self.kinds and is_network and not (has_goals or self.teams[0])

    @property
    def plays_games(self) -> bool:
        buffer, window = self.part("buffer"), self.config.learner.get("window", 1)
        has_own_data = any(hasattr(buffer, name) for name in ("expert", "goal_env"))
        reads_by_time = buffer.gives == "rollout" and (
            window > 1 or "n_step" in self.config.learner
        )
        is_unfit = has_own_data or reads_by_time or buffer.in_host_memory or self.teams[0]
        return "discrete" in self.kinds and not is_unfit

    @property
    def teams(self) -> list[bool]:
        """Whether it is checked on one agent, on a team, or both ways."""
        return [each for each in (False, True) if takes_agents(self.part("learner"), each)]

    @property
    def memories(self) -> list[bool]:
        """Whether it is checked without memory, with it, or both ways."""
        if self.config.model.get("memory", "none") != "none":
            return [True]
        has_core = issubclass(self.part("model"), Network)
        return (
            [False, True]
            if has_core and hasattr(self.part("learner"), "network_params")
            else [False]
        )

    @property
    def loops(self) -> list[str]:
        if self.kinds == ["turns"]:
            return ["JAX"]
        return ["Python"] if needs_python_loop(self.config) else list(MANAGERS)


@dataclasses.dataclass(frozen=True)
class Fixture:
    subject: Subject
    folder: Path
    """Where its runs go."""
    kind: Kind
    loop: str
    remembers: bool = False
    """Whether the agent has memory, and the probe needs that."""
    is_team: bool = False

    @property
    def probe(self) -> Cue | PointerCue | TeamCue | TurnCue:
        if self.kind == "turns":
            return TurnCue(hidden=self.remembers)
        if self.kind == "pointer":
            return PointerCue()
        if hasattr(self.subject.part("buffer"), "goal_env"):
            return GoalCue(self.kind)
        return (TeamCue if self.is_team else Cue)(self.kind, self.remembers)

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
        memory = ["model.memory=gru"] if self.remembers and given == "none" else []
        config = self.subject.request(memory).config()
        # Acting on clipped samples of a wide Gaussian is biased until its std has shrunk.
        steps = 16_000 if self.kind in ("continuous", "hybrid") else 4800
        steps *= 2 if self.remembers and self.is_team else 1
        steps = 1600 if _updates_at_each_step(config) else steps
        steps *= 2 if self.kind == "turns" else 1
        values = _small_and_quick(config) | {
            "env._target_": f"{Cue.__module__}.{type(self.probe).__name__}",
            "env.kwargs.hidden": self.probe.hidden,
            "env.kwargs.kind": self.kind,
            "env.picks": "things" if self.kind == "pointer" else None,
            "env.manager": MANAGERS[self.loop],
            "env.num_envs": 4,
            "env.log_obs": False,  # Set, so that no run has to play the env first.
            "train.steps": steps,
            "eval.episodes": 16,
            "eval.every": 800,
            "log.every": 160,
            "log.tensorboard": False,
        }
        if getattr(self.subject.part("buffer"), "gives", None) in ("expert", "mixture"):
            for_boxes, for_choices = ("ippo", "idqn") if self.is_team else ("onppo", "dqn")
            expert = Subject([f"algo={for_boxes if self.probe.spaces.box else for_choices}"])
            values["expert.model_path"] = (
                dataclasses.replace(self, subject=expert, loop="JAX").train().run_dir
            )
        return memory + [as_text(key, value) for key, value in values.items()]


def _updates_at_each_step(config: Config) -> bool:
    """With memory a replay's recipe takes a few steps between updates, which the fixture undoes."""
    reads = getattr(part_class("learner", config.learner), "reads", ())
    return config.train.rollout == 1 or "rollout" not in reads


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
