"""Which env evaluates a run."""

from collections.abc import Mapping
from typing import Any

from rlrun.config.schema import ENV_IDENTITY
from rlrun.core import nested


def evaluated_env(env: Mapping[str, Any], changes: Mapping[str, Any]) -> nested.Tree:
    """The section `env`, with what `eval.env` changes."""
    base = dict(env)
    if changes.get("name", base.get("name")) != base.get("name"):
        base = {key: value for key, value in base.items() if key not in ENV_IDENTITY}
    elif isinstance(fixed := changes.get("kwargs"), Mapping):
        base["schedule"] = {k: v for k, v in base.get("schedule", {}).items() if k not in fixed}
    return nested.merge(base, changes)
