"""The settings that a run with `init.from` inherits, because the weights depend on them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rlrun.compat.configs import ADDED_KEYS, with_current_targets
from rlrun.config.schema import Config
from rlrun.config.validate import part_class
from rlrun.core import nested
from rlrun.core.errors import UsageError
from rlrun.core.escaping import escape
from rlrun.runs.checkpoint import Checkpoint
from rlrun.runs.folder import checkpoint_at

NORMALIZING = ("normalize_obs", "clip_obs")
FOR_Q_NETWORKS = ("dueling", "dueling_streams", "noisy")


def open_source(init: Mapping[str, Any]) -> Checkpoint:
    """Only numbers are read from it, and no code that it names, so it needs no trust."""
    try:
        return Checkpoint(checkpoint_at(Path(init["from"]).expanduser(), init["checkpoint"]))
    except UsageError as error:
        raise UsageError(f"init.from: {error}") from None


def inherited(config: Config) -> nested.Tree:
    """Values that take the place of the defaults. What the user has set wins over them."""
    source = with_current_targets(open_source(config.init).header.config)
    model, learner = (ADDED_KEYS[group] | source[group] for group in ("model", "learner"))
    values: nested.Tree = {"env": {key: source["env"][key] for key in NORMALIZING}}
    if model["_target_"] == config.model["_target_"]:
        has_q_network = getattr(part_class("learner", config.learner), "output", "") == "values"
        skipped = ("name", "_target_", *(() if has_q_network else FOR_Q_NETWORKS))
        values["model"] = {k: v for k, v in model.items() if k in config.model and k not in skipped}
    has_values = source["learner"].get("name") not in ("cloning", "reinforce")
    if has_values and "normalize_value" in config.learner:
        values["learner"] = {"normalize_value": learner["normalize_value"]}
    for key in ("critic_hidden", "v_min", "v_max"):
        if key in config.learner and key in source["learner"]:
            values.setdefault("learner", {})[key] = learner[key]
    return dict(escape(values))
