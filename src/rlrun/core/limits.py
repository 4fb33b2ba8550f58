"""Limits on what rlrun reads, so that a small file cannot take unbounded time or memory."""

import itertools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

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


def check_yaml(what: object, content: bytes) -> None:
    """Refuse YAML that is too large or too deep with its aliases spelt out, without building it."""
    # Of each collection that has not ended: its anchor, the values before it, and its depth.
    values, opened = 0, list[tuple[str | None, int, int]]()
    anchors: dict[str | None, tuple[int, int]] = {}
    for event in yaml.parse(content, yaml.CSafeLoader):
        size, depth = 1, 0
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values, 1))
            anchors[event.anchor] = (MAX_VALUES, 0)  # Used within itself, it never ends.
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before, depth = opened.pop()
            size, anchors[anchor] = 0, (values - before, depth)
        elif isinstance(event, yaml.ScalarEvent):
            size += len(event.value) // 100
            depth = bracket_depth(event.value) if "${" in event.value else 0
            anchors[event.anchor] = (size, depth)
        elif isinstance(event, yaml.AliasEvent):
            size, depth = anchors.get(event.anchor, (1, 0))
        if opened:
            opened[-1] = (*opened[-1][:2], max(opened[-1][2], depth + 1))
        values += size
        check_size(what, values, len(opened) + depth)
