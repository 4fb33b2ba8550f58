"""Whether a config can train: every check short of training, before any folder is made."""

import logging
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from rlrun.buffers.ring import Ring
from rlrun.config import checks, resources
from rlrun.config.build import Builder, Setup
from rlrun.config.schema import Config
from rlrun.runs.folder import RunFolder, refuse_taken
from rlrun.system import process, runtime
from rlrun.system.machine import usable_cores
from rlrun.training import expert

log = logging.getLogger(__name__)


class CheckedSetup(NamedTuple):
    setup: Setup
    devices: list[Any]
    threads: int


class Preflight:
    """Builds and checks configs. What several of them share is checked once."""

    def __init__(self, cores: int | None = None) -> None:
        runtime.prepare()
        self.builder = Builder(cores or usable_cores())
        self.most_threads = 1
        self.seen: set[Any] = set()
        self.warned_of_warmup: set[int] = set()
        self.experts: dict[str, Ring] = {}

    def __call__(self, config: Config, folder: RunFolder | None = None) -> CheckedSetup:
        """When resuming, `folder` is the run's, whose thread count and expert data are reused."""
        if config.run_dir:
            refuse_taken(Path(config.run_dir).expanduser())
        setup = self.builder.setup(config)
        # The thread count affects how sums are rounded.
        threads = config.threads or (folder and folder.read_provenance().get("threads"))
        threads = threads or resources.threads_for(setup, self.builder.cores)
        devices = runtime.start(config.device, threads)
        if runtime.is_cpu(devices[0]) and setup.agent.spaces.has_images:
            process.keep_freed_memory()
        self.most_threads = max(self.most_threads, threads)
        checks.check_devices(setup, devices)
        checks.check_parts(setup)
        if expert.wants_expert(setup):
            setup = expert.with_expert(setup, self._expert(setup, folder))
        if (program := program_of(setup)) not in self.seen:
            checks.check_shapes(setup, devices[0])
            self.seen.add(program)
        warmup = config.train.warmup
        if warmup >= config.total_steps and warmup not in self.warned_of_warmup:
            log.warning(f"All steps are warm-up (train.warmup={warmup}), so nothing is learnt.")
            self.warned_of_warmup.add(warmup)
        return CheckedSetup(setup, devices, threads)

    def _expert(self, setup: Setup, folder: RunFolder | None) -> Ring:
        if folder and folder.expert_file.exists():
            return expert.reload(setup, folder.expert_file)
        config = setup.config
        if (key := repr((config.expert, config.env, config.eval.max_steps))) not in self.experts:
            self.experts[key] = expert.gather(setup)
        return self.experts[key]


def program_of(setup: Setup) -> Any:
    """Equal for setups that differ only in seed and traced values, and so share a program."""
    leaves, structure = jax.tree.flatten((setup.agent, setup.env, setup.eval_env))
    return (
        structure,
        tuple(np.shape(leaf) for leaf in leaves),
        setup.config.device,
        setup.config.devices,
    )
