"""Configs as YAML text, and the interpolations within them."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rlrun.config import nested
from rlrun.core.errors import UsageError


def read(path: Path) -> nested.Tree:
    try:
        with path.open("rb") as file:
            loaded = OmegaConf.load(file)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror or 'it holds no keys'}.") from None
    except yaml.reader.ReaderError as error:
        raise UsageError(f"{path} is not UTF-8 text, at position {error.position}.") from None
    except (yaml.YAMLError, OmegaConfBaseException) as error:
        raise UsageError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(loaded, DictConfig) or not loaded:
        raise UsageError(
            f"{path} must hold keys and values, but is {'a list' if loaded else 'empty'}."
        )
    return nested.nest(OmegaConf.to_container(loaded))  # type: ignore[arg-type]


def dump(values: Mapping[str, Any]) -> str:
    return OmegaConf.to_yaml(escape(values))


def escape(value: Any) -> Any:
    """Keep resolved text that looks like an interpolation from being resolved again."""
    if isinstance(value, Mapping):
        return {key: escape(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return [escape(entry) for entry in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def resolve(values: Mapping[str, Any]) -> nested.Tree:
    try:
        return OmegaConf.to_container(
            OmegaConf.create(dict(values)), resolve=True, throw_on_missing=True
        )  # type: ignore[return-value]
    except OmegaConfBaseException as error:
        reason = (
            "it needs a value" if "Missing mandatory" in str(error) else str(error).splitlines()[0]
        )
        raise UsageError(f"Cannot resolve {error.full_key}: {reason}.") from None


def _share_of_steps(fraction: float, at_least: int = 1, *, _root_: DictConfig) -> int:
    try:
        return max(math.ceil(fraction * float(_root_.train.steps)), at_least)
    except (AttributeError, TypeError, ValueError, OverflowError):
        return at_least  # The check of train.steps itself says what is wrong.


OmegaConf.register_new_resolver("share_of_steps", _share_of_steps, replace=True)
