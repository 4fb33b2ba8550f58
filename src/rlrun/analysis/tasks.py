"""A run's task: the env that gave its score. Only runs of one task can be ranked."""

import contextlib
import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

from rlrun.analysis.reading import Metric
from rlrun.config.evaluated_env import evaluated_env
from rlrun.config.overrides import as_text
from rlrun.core import nested
from rlrun.core.errors import RunError, UsageError
from rlrun.system.importing import import_object


class Task(NamedTuple):
    env_name: str
    arguments: nested.Tree
    """What else changes the meaning of a score, by its dotted key."""

    @staticmethod
    def of(settings: nested.Tree, metric: Metric) -> "Task":
        """An evaluation plays `eval.env`, at the end of each schedule."""
        config = nested.nest(settings)
        env, evaluation = config.get("env", {}), config.get("eval", {})
        if (metric.name or "").startswith("train/"):
            evaluation = {}
        env = evaluated_env(env, evaluation.get("env", {}))
        last = {name: points[-1][1] for name, points in env.get("schedule", {}).items() if points}
        kwargs = _without_defaults(env.get("kwargs", {}) | last, str(env.get("_target_")))
        arguments = {f"env.kwargs.{name}": value for name, value in kwargs.items()}
        if env.get("wrappers"):
            arguments["env.wrappers"] = env["wrappers"]
        if "max_steps" in evaluation:
            arguments["eval.max_steps"] = evaluation["max_steps"]
        own_jax_env = env.get("name") == "gym" and env.get("_target_")
        return Task(str(env.get("id") or own_jax_env or env.get("name")), arguments)

    def label(self, tasks: Sequence["Task"]) -> str:
        """The env's name, with the arguments in which the `tasks` on that env differ."""
        peers = [task.arguments for task in tasks if task.env_name == self.env_name]
        # Equal tasks get one label, though they write a number as 10 and as 10.0.
        own = peers[peers.index(self.arguments)]
        keys = (key for key in own if any(peer.get(key, ...) != own[key] for peer in peers))
        return " ".join([self.env_name, *(as_text(key, own[key]) for key in keys)])


def _without_defaults(kwargs: dict[str, Any], target: str) -> dict[str, Any]:
    """Only those of rlrun's own envs are known, since comparing runs no code that a run names."""
    defaults = {}
    if kwargs and target.startswith("rlrun.tasks."):
        with contextlib.suppress(UsageError, RunError, TypeError):
            defaults = {f.name: f.default for f in dataclasses.fields(import_object(target))}
    return {name: value for name, value in kwargs.items() if defaults.get(name, ...) != value}
