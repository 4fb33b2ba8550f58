"""The settings that a run with `init.from` inherits, because the weights depend on them."""

from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any

from rlrun.config.schema import Config
from rlrun.config.validate import fields_of, part_class
from rlrun.core import nested
from rlrun.core.errors import UsageError
from rlrun.core.escaping import escape
from rlrun.runs import migrations
from rlrun.runs.checkpoint import Checkpoint
from rlrun.runs.folder import checkpoint_at

NORMALIZING = ("normalize_obs", "clip_obs")
OF_VALUES = ("normalize_value", "critic_hidden", "v_min", "v_max")
FOR_Q_NETWORKS = ("dueling", "dueling_streams", "noisy")


def open_source(init: Mapping[str, Any]) -> Checkpoint:
    """Only numbers are read from it, and no code that it names, so it needs no trust."""
    try:
        return Checkpoint(checkpoint_at(Path(init["from"]).expanduser(), init["checkpoint"]))
    except UsageError as error:
        raise UsageError(f"init.from: {error}") from None


def inherited(config: Config) -> nested.Tree:
    """Values that take the place of the defaults. What the user has set wins over them."""
    source = migrations.parts(open_source(config.init).header.config, _fields_without_import)
    model, learner = source["model"], source["learner"]
    values: nested.Tree = {"env": {key: source["env"][key] for key in NORMALIZING}}
    if model["_target_"] == config.model["_target_"]:
        has_q_network = getattr(part_class("learner", config.learner), "output", "") == "values"
        skipped = ("name", "_target_", *(() if has_q_network else FOR_Q_NETWORKS))
        values["model"] = {k: v for k, v in model.items() if k in config.model and k not in skipped}
    values["learner"] = {k: learner[k] for k in OF_VALUES if k in learner and k in config.learner}
    return dict(escape(values))


def _fields_without_import(group: str, section: Mapping[str, Any]) -> Container[str]:
    """A user's class is not imported, and so counts as having them all."""
    if str(section["_target_"]).startswith("rlrun."):
        return fields_of(group, section)
    return migrations.EARLIER_FIELDS[group].keys()  # type: ignore[no-any-return]
