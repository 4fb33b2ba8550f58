"""Limits on what rlrun reads, so that a small file cannot take unbounded time or memory."""

import itertools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rlrun.core.errors import UsageError

MAX_CONFIG_BYTES = 10_000_000
MAX_JSON_BYTES = 400_000_000
"""A sweep's plan holds the config of each job."""
MAX_VALUES = 200_000
"""In a config, with its aliases and interpolations spelt out."""
MAX_DEPTH = 32
MAX_ENTRIES = 2**28
"""In one observation or one action mask."""


def read_bytes(path: Path, limit: int) -> bytes:
    if path.is_char_device():  # Such as a link to /dev/zero, or to a terminal that never answers.
        raise UsageError(f"{path} is a device, and not a file.")
    if path.stat().st_size > limit:
        raise UsageError(f"{path} is larger than the limit of {limit // 10**6} MB.")
    return path.read_bytes()


def check_size(what: object, values: float, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise UsageError(f"{what} is nested deeper than the limit of {MAX_DEPTH} levels.")
    if values > MAX_VALUES:
        raise UsageError(f"{what} expands to more than the limit of {MAX_VALUES:,} values.")


def bracket_depth(text: str) -> int:
    steps = (1 if bracket in "([{" else -1 for bracket in re.findall(r"[][(){}]", text))
    return max(itertools.accumulate(steps, lambda depth, step: max(depth + step, 0)), default=0)


def check_tree(what: object, tree: Any) -> None:
    """For nested dicts and lists, which may hold themselves."""
    level, values, depth = [tree], 0, 0
    while level:
        containers = [node for node in level if isinstance(node, Mapping | list | tuple)]
        values, depth = values + sum(map(len, containers)), depth + bool(containers)
        check_size(what, values, depth)
        level = [
            child
            for node in containers
            for child in (node.values() if isinstance(node, Mapping) else node)
        ]
