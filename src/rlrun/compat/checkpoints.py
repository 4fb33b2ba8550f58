"""Checkpoints of earlier formats. They are read as they are, and never rewritten."""

import re
from collections.abc import Container
from typing import Any

FORMAT_1_PATHS = (
    # Adam's state was stored bare, and is now the first entry of Optax's chain.
    (r"(learner/training/(?:critics/)?(?:alpha_)?)opt_state(?:/0)?/", r"\1moments/"),
    (r"learner/training/0/", "learner/training/"),
    # TD3 counted its updates by Adam's own count.
    (r"learner/training/critics/updates$", "learner/training/critics/moments/count"),
    # There was one add-on at most.
    (r"agent/addons/0\b", "agent/addon"),
    (r"agent/addons/0/opt_state/", "agent/addon/moments/"),
    (r"^action_log/", "journal/"),
    # A Batch within the state of a user's part.
    (r"/valid$", "/stored"),
    (r"/indices$", "/origin"),
)
"""Patterns in today's tensor paths, and what stood in their place."""


def tensor_name(name: str, stored: Container[str], version: int) -> str:
    """A tensor's name in a file. A user's part keeps its own names, so those are tried first."""
    if version > 1:
        return name
    candidates = (name, *(re.sub(pattern, old, name) for pattern, old in FORMAT_1_PATHS))
    return next((candidate for candidate in candidates if candidate in stored), name)


def header(stored: Any, version: int) -> Any:
    if version > 1 or not isinstance(stored, dict):
        return stored
    return {"counters" if key == "ledger" else key: value for key, value in stored.items()}
