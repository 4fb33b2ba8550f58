"""Configs as YAML text."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rlrun.config.interpolation import escape
from rlrun.core import limits, nested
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
    limits.check_yaml(path, content)
    return content


def dump(values: Mapping[str, Any]) -> str:
    return OmegaConf.to_yaml(escape(values))
