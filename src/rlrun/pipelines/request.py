"""What the user asked for, as the command line and Python both put it."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rlrun.config import overrides, yaml_files
from rlrun.config.compose import Sources, compose
from rlrun.config.overrides import Override
from rlrun.config.schema import Config
from rlrun.core.errors import UsageError


@dataclasses.dataclass(frozen=True)
class Request:
    overrides: Sequence[Override]
    """Of the config."""
    hydra: Mapping[str, Any]
    """The overrides of the launcher and the sweeper."""
    sources: Sources
    options: Sequence[str]
    """The arguments that stand for `sources` on a command line."""
    texts: Sequence[str]

    @staticmethod
    def of(
        texts: Sequence[str], config_file: Path | None = None, config_dirs: Sequence[Path] = ()
    ) -> "Request":
        parsed = overrides.parse(texts, config_dirs)
        of_hydra = [
            override for override in parsed if override.key.startswith(("hydra/", "hydra."))
        ]
        if any(override.key.endswith(".dir") for override in of_hydra):
            raise UsageError(
                "rlrun chooses folders by run_dir, not by hydra.run.dir or hydra.sweep.dir."
            )
        if any(override.is_sweep for override in of_hydra):
            raise UsageError("The settings of the launcher and the sweeper cannot be swept.")
        options = [f"--config-dir={folder}" for folder in config_dirs]
        return Request(
            [override for override in parsed if override not in of_hydra],
            overrides.single_job(of_hydra),
            Sources(yaml_files.read(config_file) if config_file else {}, tuple(config_dirs)),
            [*options, f"--config={config_file}"] if config_file else options,
            texts,
        )

    def config(self) -> Config:
        """The config of a request for a single run."""
        if self.hydra:
            raise UsageError(f"{next(iter(self.hydra))} applies to sweeps. Add --multirun.")
        return compose(overrides.single_job(self.overrides), self.sources)

    def as_yaml(self, multirun: bool) -> str:
        """The config of each job, as one YAML document each."""
        if any(override.interval for override in self.overrides):
            raise UsageError("The configs of a search are not known before it runs.")
        configs = (
            [compose(job, self.sources) for job in overrides.jobs(self.overrides)]
            if multirun
            else [self.config()]
        )
        return "---\n".join(yaml_files.dump(c.to_dict() | {"run_dir": c.run_dir}) for c in configs)
