"""Hydra's source for a `--config-dir`, whose files are read as a `--config` file is."""

import itertools
import json
from pathlib import Path

from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra.plugins.config_source import ConfigLoadError, ConfigResult
from omegaconf import OmegaConf

from rlrun.config import yaml_files
from rlrun.core.errors import UsageError


class UserFiles(FileConfigSource):
    """Hydra's own misses `@package` after a byte-order mark or a comment, and reads only UTF-8."""

    @staticmethod
    def scheme() -> str:
        return "rlrun"

    def load_config(self, config_path: str) -> ConfigResult:
        file = Path(self.path, self._normalize_file_name(config_path))
        if not file.exists():
            raise ConfigLoadError(f"Config not found: {file}")
        values = yaml_files.load(file, group=config_path.rpartition("/")[0])
        if not isinstance(values, dict):
            raise UsageError(f"{file} must hold keys and values, but is a list.")
        return ConfigResult(
            self.provider, self.full_path(), OmegaConf.create(values), {"package": _package(file)}
        )


def _package(file: Path) -> str | None:
    content = file.read_bytes()
    lines = map(str.strip, content.decode(json.detect_encoding(content), "replace").splitlines())
    for line in itertools.takewhile(lambda line: line in ("", "---") or line[0] == "#", lines):
        match line.lstrip("#").split():
            case ["@package", package, *_]:
                return package
    return None
