"""Configs as YAML text."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rlrun.config import nested
from rlrun.config.interpolation import escape
from rlrun.core import limits
from rlrun.core.errors import UsageError


def read(path: Path) -> nested.Tree:
    try:
        loaded = OmegaConf.load(io.BytesIO(read_within_limits(path)))
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror or 'it holds no keys'}.") from None
    except yaml.reader.ReaderError as error:
        raise UsageError(f"{path} is not UTF-8 text, at position {error.position}.") from None
    except UsageError:
        raise
    except (yaml.YAMLError, OmegaConfBaseException, ValueError) as error:
        reason = " ".join(str(error).replace('in "<byte string>",', "at").split())
        raise UsageError(f"{path} is not valid YAML: {reason}") from None
    if not isinstance(loaded, DictConfig) or not loaded:
        raise UsageError(
            f"{path} must hold keys and values, but is {'a list' if loaded else 'empty'}."
        )
    return nested.nest(OmegaConf.to_container(loaded))  # type: ignore[arg-type]


def read_within_limits(path: Path) -> bytes:
    """The file's content, once it is known not to be too large with its aliases spelt out."""
    content = limits.read_bytes(path, limits.MAX_CONFIG_BYTES)
    # Of each collection that has not ended: its anchor, the values before it, and its depth.
    values, opened = 0, list[tuple[str | None, int, int]]()
    anchors: dict[str | None, tuple[int, int]] = {}
    for event in yaml.parse(content, yaml.CSafeLoader):
        size, depth = 1, 0
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values, 1))
            anchors[event.anchor] = (limits.MAX_VALUES, 0)  # Used within itself, it never ends.
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before, depth = opened.pop()
            size, anchors[anchor] = 0, (values - before, depth)
        elif isinstance(event, yaml.ScalarEvent):
            size += len(event.value) // 100
            depth = limits.bracket_depth(event.value) if "${" in event.value else 0
            anchors[event.anchor] = (size, depth)
        elif isinstance(event, yaml.AliasEvent):
            size, depth = anchors.get(event.anchor, (1, 0))
        if opened:
            opened[-1] = (*opened[-1][:2], max(opened[-1][2], depth + 1))
        values += size
        limits.check_size(path, values, len(opened) + depth)
    return content


def dump(values: Mapping[str, Any]) -> str:
    return OmegaConf.to_yaml(escape(values))
