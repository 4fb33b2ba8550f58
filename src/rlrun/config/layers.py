"""The sources of a config, each as the options that it selects and the values that it sets."""

import dataclasses
import datetime
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rlrun.config import addons, catalog
from rlrun.config.groups import Option, stem
from rlrun.config.overrides import Job
from rlrun.core import nested


@dataclasses.dataclass(frozen=True)
class Sources:
    """What a command gives besides its overrides."""

    base: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """The content of `--config`."""
    config_dirs: tuple[Path, ...] = ()
    base_overrides: Job | None = None
    """If that file is a run's config, the overrides that the run stored."""
    now: datetime.datetime = dataclasses.field(default_factory=datetime.datetime.now)


@dataclasses.dataclass(frozen=True)
class Layer:
    selection: dict[str, Option]
    values: nested.Tree

    @staticmethod
    def of(source: Mapping[str, Any], dirs: tuple[Path, ...]) -> "Layer":
        """From a file's content or from overrides, whose top-level keys may be dotted."""
        selection: dict[str, Option] = {}
        values = {}
        for key, value in source.items():
            group = key.removesuffix(".name")
            if not (group in catalog.GROUPS or (dirs and catalog.options(group, dirs))):
                # As in learner.optimizer=sgd learner.optimizer.momentum=0.9.
                has_arguments = any(other.startswith(f"{key}.") for other in source)
                values[f"{key}._target_" if has_arguments and isinstance(value, str) else key] = (
                    value
                )
            elif isinstance(value, Mapping):
                values[key] = {name: entry for name, entry in value.items() if name != "name"}
                selection |= {group: _option(group, value["name"])} if "name" in value else {}
            elif value is not None or group in ("preset", "addon"):
                selection[group] = _option(group, value)
        return Layer(selection, nested.nest(values))

    def as_job(self) -> Job:
        options = {
            g: name if isinstance(name, str) else list(name) for g, name in self.selection.items()
        }
        return options | nested.flatten_config(self.values)

    def without_default_name(self) -> nested.Tree:
        """A stored config's name should follow a new seed, unless someone chose that name."""
        named = {"env", "algo"} <= self.selection.keys()
        default = f"{stem(self.selection)}_seed{self.values.get('seed')}" if named else None
        return {k: v for k, v in self.values.items() if (k, v) != ("exp_name", default)}


def _option(group: str, value: Any) -> Option:
    if group == "addon" and isinstance(value, list | tuple):
        return addons.selected(value)
    return "none" if value is None else catalog.ALIASES.get((group, str(value)), str(value))
