"""What the user asked for, from the command line or from Python."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rlrun.config import overrides, stored, yaml_files
from rlrun.config.compose import compose
from rlrun.config.layers import Sources
from rlrun.config.overrides import Given, Job, Override
from rlrun.config.schema import Config
from rlrun.core.errors import UsageError


@dataclasses.dataclass(frozen=True)
class Request:
    overrides: Sequence[Override]
    """The overrides of the config."""
    hydra: Mapping[str, Any]
    """The overrides of the launcher and the sweeper."""
    sources: Sources
    options: Sequence[str]
    """The arguments that stand for `sources` on a command line."""
    texts: Sequence[str]
    """The overrides, as a command line would have them."""

    @staticmethod
    def of(
        given: Given, config_file: Path | None = None, config_dirs: Sequence[Path] = ()
    ) -> "Request":
        parsed = overrides.parse(given, config_dirs)
        hydra_overrides = [o for o in parsed if o.key.startswith(("hydra/", "hydra."))]
        if any(override.key.endswith(".dir") for override in hydra_overrides):
            raise UsageError(
                "rlrun chooses folders by run_dir, not by hydra.run.dir or hydra.sweep.dir."
            )
        if any(override.is_sweep for override in hydra_overrides):
            raise UsageError("The settings of the launcher and the sweeper cannot be swept.")
        options = [f"--config-dir={folder}" for folder in config_dirs]
        sources = Sources(config_dirs=tuple(config_dirs))
        if config_file:
            options.append(f"--config={config_file}")
            content, known = yaml_files.read(config_file), stored.stored_overrides(config_file)
            sources = dataclasses.replace(sources, base=content, base_overrides=known)
        if isinstance(given, Mapping):
            given = [overrides.as_text(override.key, override.values[0]) for override in parsed]
        config_overrides = [override for override in parsed if override not in hydra_overrides]
        return Request(
            config_overrides, overrides.single_job(hydra_overrides), sources, options, list(given)
        )

    def job(self) -> Job:
        """The overrides of a request for a single run."""
        if self.hydra:
            raise UsageError(f"{next(iter(self.hydra))} applies to sweeps. Add --multirun.")
        return overrides.single_job(self.overrides)

    def config(self) -> Config:
        """The config of a request for a single run."""
        return compose(self.job(), self.sources)

    def as_yaml(self, multirun: bool) -> str:
        """The config of each job, as one YAML document each."""
        if any(override.interval for override in self.overrides):
            raise UsageError("The configs of a search are not known before it runs.")
        jobs = overrides.jobs(self.overrides) if multirun else [self.job()]
        configs = (compose(job, self.sources) for job in jobs)
        return "---\n".join(yaml_files.dump(c.to_dict() | {"run_dir": c.run_dir}) for c in configs)
