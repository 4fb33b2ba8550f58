"""Configs as YAML text."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rlrun.config import text_keys
from rlrun.core import limits, nested
from rlrun.core.errors import UsageError
from rlrun.core.escaping import escape
from rlrun.runs import migrations


def read(path: Path) -> nested.Tree:
    if not isinstance(values := load(path), dict) or not values:
        raise UsageError(
            f"{path} must hold keys and values, but is {'a list' if values else 'empty'}."
        )
    return nested.nest(values)


def load(path: Path, group: str = "") -> Any:
    """Whatever the file holds. It may be an option of a `group`."""
    try:
        content = read_within_limits(path)
        values = OmegaConf.to_container(OmegaConf.load(io.BytesIO(content)))
        return text_keys.as_typed(values, yaml.load(content, yaml.CBaseLoader), "", group)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror or 'it holds no keys'}.") from None
    except yaml.reader.ReaderError as error:
        raise UsageError(f"{path} is not UTF-8 text, at position {error.position}.") from None
    except UsageError:
        raise
    except (yaml.YAMLError, OmegaConfBaseException, ValueError) as error:
        reason = " ".join(str(error).replace('in "<byte string>",', "at").split())
        raise UsageError(f"{path} is not valid YAML: {reason}") from None


def read_config(path: Path) -> nested.Tree:
    """A whole or partial config, which an earlier release may have stored."""
    return migrations.config(read(path), path)


def read_within_limits(path: Path) -> bytes:
    """The file's content, once it is known not to be too large with its aliases spelt out."""
    content = limits.read_bytes(path, limits.MAX_CONFIG_BYTES)
    limits.check_yaml(path, content)
    return content


def dump(values: Mapping[str, Any]) -> str:
    return OmegaConf.to_yaml(escape(values))
