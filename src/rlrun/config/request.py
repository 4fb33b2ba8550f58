"""What the user asked for, from the command line or from Python."""

import contextlib
import dataclasses
import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from rlrun.config import overrides, stored, yaml_files
from rlrun.config.compose import compose
from rlrun.config.groups import compose_groups
from rlrun.config.interpolation import resolve
from rlrun.config.layers import Layer, Sources
from rlrun.config.overrides import AUTO, AUTO_KEYS, Given, Job, Override
from rlrun.config.schema import Config
from rlrun.config.validate import fields_of
from rlrun.core import nested
from rlrun.core.errors import UsageError
from rlrun.core.escaping import escape
from rlrun.runs import migrations

log = logging.getLogger(__name__)

PARAMS = "hydra.sweeper.params."
USED = ("hydra/launcher", "hydra/sweeper", "hydra.launcher.", "hydra.sweeper.")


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
    hydra_of_config: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """What `--config` sets under `hydra`."""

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
        sources, from_file = Sources(config_dirs=tuple(config_dirs)), {}
        left_open: list[str] = []
        if config_file:
            options.append(f"--config={config_file}")
            content = migrations.parts(yaml_files.read_config(config_file), fields_of)
            known = stored.stored_overrides(config_file)
            from_file = nested.flatten(
                {key: content.pop(key) for key in list(content) if key.split("/")[0] == "hydra"}
            )
            content, left_open = _without_auto(content)
            sources = dataclasses.replace(sources, base=content, base_overrides=known)
        if isinstance(given, Mapping):
            given = [overrides.as_text(override.key, override.values[0]) for override in parsed]
        config_overrides = [override for override in parsed if override not in hydra_overrides]
        hydra = overrides.single_job(hydra_overrides)
        request = Request(config_overrides, hydra, sources, options, list(given), from_file)
        return request._after(left_open)

    def with_env(self, keys: Mapping[str, Any]) -> "Request":
        """For an env that is passed from Python. The user may still set `env.manager`."""
        for override in self.overrides:
            names_an_env = override.key in ("env", "env.name", "env.id", "env._target_")
            if names_an_env and override.values != ("gym",):
                raise UsageError(f"The env is passed from Python. Drop {override.key}=...")
        keys = {"env": "gym", **keys}
        return self._after([overrides.as_text(key, value) for key, value in keys.items()])

    @property
    def env_kwargs(self) -> dict[str, Any]:
        """Those that the user has set, which are known without composing the config."""
        given = nested.merge(*(Layer.of(x, ()).values for x in (self.sources.base, self.job())))
        kwargs = given.get("env", {}).get("kwargs")
        return kwargs if isinstance(kwargs, dict) else {}

    @property
    def wants_multirun(self) -> bool:
        """Whether `hydra.mode` asks for a sweep."""
        mode = (self._hydra_of_files() | dict(self.hydra)).get("hydra.mode")
        return str(mode).upper().endswith("MULTIRUN")

    def for_sweep(self) -> "Request":
        """With the launcher, the sweeper and the swept values that its files set."""
        in_files = self._hydra_of_files()
        for group in ("launcher", "sweeper"):
            chosen = in_files.get(f"hydra/{group}")
            if chosen and self.hydra.get(f"hydra/{group}", chosen) != chosen:
                own = (f"hydra.{group}",)  # The settings of an option that is not used.
                in_files = {
                    k: v
                    for k, v in in_files.items()
                    if k.startswith(PARAMS) or not nested.is_under(k, own)
                }
        hydra = {key: value for key, value in in_files.items() if key != "hydra.run.dir"}
        hydra |= nested.flatten(self.hydra)
        hydra.pop("hydra.mode", None)
        texts = [
            f"{key.removeprefix(PARAMS)}={hydra.pop(key)}"
            for key in list(hydra)
            if key.startswith(PARAMS)
        ]
        swept = self._after(texts)
        resolved = swept._resolved(hydra)
        folder = (
            [f"run_dir={resolved.pop('hydra.sweep.dir')}"] if "hydra.sweep.dir" in hydra else []
        )
        for key in [key for key in resolved if key not in self.hydra and not key.startswith(USED)]:
            log.warning(f"{key} is one of Hydra's settings that rlrun does not use.")
            del resolved[key]
        return dataclasses.replace(swept._after(folder), hydra=resolved)

    def job(self) -> Job:
        """The overrides of a request for a single run."""
        if keys := self.hydra.keys() - {"hydra.mode"}:
            raise UsageError(f"{min(keys)} applies to sweeps. Add --multirun.")
        if self.wants_multirun:
            raise UsageError("hydra.mode=MULTIRUN asks for a sweep, which only rlrun train starts.")
        folder = (
            {"run_dir": found} if (found := self._hydra_of_files().get("hydra.run.dir")) else {}
        )
        return folder | overrides.single_job(self.overrides)

    def config(self, settled: Job | None = None) -> Config:
        """The config of a request for a single run, with any overrides that follow from its env."""
        if unused := [key for key in self._hydra_of_files() if key.startswith(USED)]:
            log.warning(f"{unused[0]} applies to sweeps, so this run is local. See --multirun.")
        return compose(self.job() | (settled or {}), self.sources)

    def as_yaml(self, multirun: bool, settle: Callable[[Job], Job]) -> str:
        """The config of each job, as one YAML document each."""
        if any(override.interval for override in self.overrides):
            raise UsageError("The configs of a search are not known before it runs.")
        jobs = overrides.jobs(self.overrides) if multirun else [self.job()]
        configs = (compose(job | settle(job), self.sources) for job in jobs)
        return "---\n".join(yaml_files.dump(c.to_dict() | {"run_dir": c.run_dir}) for c in configs)

    def _first_job(self) -> Job:
        job = {o.key: o.interval.low if o.interval else o.values[0] for o in self.overrides}
        return {key: value for key, value in job.items() if key not in AUTO_KEYS or value != AUTO}

    def _hydra_of_files(self) -> dict[str, Any]:
        """What the selected options set under `hydra`, and then what `--config` does."""
        dirs, of_options = self.sources.config_dirs, {}
        if dirs:  # rlrun's own options set nothing there.
            selection = Layer.of(self.sources.base, dirs).selection
            selection |= Layer.of(self._first_job(), dirs).selection
            with contextlib.suppress(UsageError):  # Composing the config says what is wrong.
                of_options = compose_groups(selection, dirs).hydra
        return of_options | dict(self.hydra_of_config)

    def _after(self, texts: list[str]) -> "Request":
        """With more overrides, over which its own win."""
        more = {o.key: o for o in overrides.parse(texts, self.sources.config_dirs)}
        both = more | {override.key: override for override in self.overrides}
        return dataclasses.replace(self, overrides=[*both.values()], texts=[*texts, *self.texts])

    def _resolved(self, hydra: dict[str, Any]) -> dict[str, Any]:
        """Hydra resolves what refers to its own keys, but it does not see the job's config."""
        ours = [k for k, v in hydra.items() if "${" in str(v) and "${hydra" not in str(v)]
        # A sweep stores its settings, and these may hold a password.
        ours = [k for k in ours if k == "hydra.sweep.dir" or "oc.env" not in str(hydra[k])]
        if not ours:
            return hydra
        config = escape(compose(self._first_job(), self.sources).to_dict())
        values = resolve(config | {"hydra": [hydra[key] for key in ours]}, self.sources.now)
        return hydra | dict(zip(ours, values["hydra"], strict=True))


def _without_auto(content: nested.Tree) -> tuple[nested.Tree, list[str]]:
    """A file's content without the keys that it leaves to the env, and those as overrides."""
    keys = [key for key in AUTO_KEYS if nested.flatten(content).get(key) == AUTO]
    rest = {key: value for key, value in content.items() if key not in keys}
    if isinstance(learner := rest.get("learner"), dict):
        rest["learner"] = {k: v for k, v in learner.items() if f"learner.{k}" not in keys}
    return rest, [f"{key}={AUTO}" for key in keys]
