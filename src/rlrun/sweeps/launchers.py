"""The `hydra/launcher` and `hydra/sweeper` settings of a sweep."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from hydra._internal.callbacks import Callbacks
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.core.utils import setup_globals
from hydra.types import HydraContext
from msgspec import Meta
from omegaconf import DictConfig, OmegaConf

from rlrun.config import groups
from rlrun.config.interpolation import resolve
from rlrun.config.overrides import as_text
from rlrun.config.validate import check_fields
from rlrun.core import nested
from rlrun.core.errors import UsageError, refuse_unknown, unknown_name
from rlrun.core.fields import Count
from rlrun.system.importing import require_extra

DEFAULT_LAUNCHER = "batched"
SAMPLER = "hydra/sweeper/sampler"
GROUPS = ("hydra/launcher", "hydra/sweeper", SAMPLER)
ON_THIS_MACHINE = (DEFAULT_LAUNCHER, "basic", "joblib", "submitit_local")
EXTRA_FOR_LAUNCHER = {
    "ray": "ray",
    "joblib": "joblib",
    "submitit_slurm": "slurm",
    "submitit_local": "slurm",
}
SLURM_REQUEUES = 1000
"""Hydra's default is 0, and submitit takes a signal late in a job's time for a time-out."""


@dataclasses.dataclass(frozen=True)
class BatchedSettings:
    workers: Count | None = None
    width: Count | None = None


@dataclasses.dataclass(frozen=True)
class SearchSettings:
    n_trials: Count = 20
    n_jobs: Count = 1
    """Trials that train at the same time."""
    sampler: Literal["tpe", "random"] = "tpe"
    seed: Annotated[int, Meta(ge=0, le=2**32 - 1)] = 0
    n_startup_trials: Annotated[int, Meta(ge=0)] = 10
    direction: Literal["maximize", "minimize"] = "maximize"
    storage: str | None = None
    study_name: str | None = None


def search_settings(hydra: Mapping[str, Any], has_ranges: bool) -> SearchSettings | None:
    """None for a plain grid."""
    name = hydra.get("hydra/sweeper", "optuna" if has_ranges else "basic")
    if name not in ("basic", "optuna"):
        raise unknown_name("sweeper", str(name), ("basic", "optuna"))
    settings = resolve(_section(hydra, "hydra.sweeper."))  # A storage may read a password.
    # Hydra's Optuna sweeper has a group for the sampler, and keeps the seed in its section.
    if isinstance(settings.get("sampler"), dict):
        settings |= settings.pop("sampler")
    if target := settings.pop("_target_", None):
        settings["sampler"] = str(target).rpartition(".")[2].lower().removesuffix("sampler")
    if SAMPLER in hydra:
        settings["sampler"] = hydra[SAMPLER]
    if name == "basic":
        if has_ranges or settings:
            raise UsageError("interval() and hydra.sweeper settings need hydra/sweeper=optuna.")
        return None
    require_extra("optuna", "A search")
    return SearchSettings(**check_fields(SearchSettings, settings, "hydra.sweeper."))


class LauncherChoice:
    """rlrun's own launcher or one of Hydra's, and its settings, checked when this is made."""

    def __init__(self, hydra: Mapping[str, Any], config_dirs: tuple[Path, ...] = ()) -> None:
        for key in hydra:
            if not key.startswith(("hydra.launcher.", "hydra.sweeper.")) and key not in GROUPS:
                raise unknown_name("key", key, GROUPS)
        self.hydra, self.config_dirs = hydra, config_dirs
        self.name = str(hydra.get("hydra/launcher", DEFAULT_LAUNCHER))
        self.settings = _section(hydra, "hydra.launcher.")
        if self.is_default:
            checked = check_fields(BatchedSettings, self.settings, "hydra.launcher.")
            self.batching = BatchedSettings(**checked)
            return
        self.batching, self.loader = BatchedSettings(width=1), groups.loader(config_dirs)
        valid = {
            DEFAULT_LAUNCHER,
            *self.loader.get_group_options("hydra/launcher"),
            *EXTRA_FOR_LAUNCHER,
        }
        if self.name not in valid:
            raise unknown_name("launcher", self.name, valid)
        if self.name in EXTRA_FOR_LAUNCHER:
            require_extra(EXTRA_FOR_LAUNCHER[self.name], f"hydra/launcher={self.name}")
        self._config(Path())

    @property
    def is_default(self) -> bool:
        return self.name == DEFAULT_LAUNCHER

    @property
    def is_remote(self) -> bool:
        """Whether its jobs may run on other machines."""
        return self.name not in ON_THIS_MACHINE

    def launch(self, task: Callable[[Any], None], jobs: int, folder: Path) -> None:
        """Have Hydra call `task` with `{"batch": n}` for each job. Its files go into `folder`."""
        config = self._config(folder)
        setup_globals()
        HydraConfig.instance().set_config(config)
        context = HydraContext(self.loader, Callbacks(config))
        launcher = Plugins.instance().instantiate_launcher(
            hydra_context=context, task_function=task, config=config
        )
        for job in launcher.launch([[f"+batch={number}"] for number in range(jobs)], 0):
            job.return_value  # noqa: B018 - raises what the job raised

    def _config(self, folder: Path) -> DictConfig:
        ours = {
            "hydra/launcher": self.name,
            "hydra/job_logging": "none",
            "hydra/hydra_logging": "none",
            "hydra.output_subdir": None,
            "hydra.job.name": "rlrun",
            "hydra.job.chdir": False,
            "hydra.sweep.dir": str(folder.resolve() / ".launcher"),
        }
        texts = [as_text(key, value) for key, value in ours.items()]
        known = OmegaConf.to_container(groups.load(self.loader, None, texts).hydra.launcher)
        assert isinstance(known, dict)
        refuse_unknown("key", self.settings, known, "hydra.launcher.")
        settings = self.settings
        if known.get("max_num_timeout") == 0:
            settings = {"max_num_timeout": SLURM_REQUEUES} | settings
        texts += [
            f"++{as_text(*item)}" for item in nested.flatten(settings, "hydra.launcher.").items()
        ]
        return groups.load(self.loader, None, texts)


def _section(hydra: Mapping[str, Any], prefix: str) -> nested.Tree:
    return nested.nest(
        {key.removeprefix(prefix): value for key, value in hydra.items() if key.startswith(prefix)}
    )
