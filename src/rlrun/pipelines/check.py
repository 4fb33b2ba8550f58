"""Whether a config can train: everything short of training, and before any folder is made."""

import logging
from pathlib import Path
from typing import Any, NamedTuple

import jax
from rich.filesize import decimal

from rlrun.buffers.ring import Ring
from rlrun.config import checks
from rlrun.config.build import Builder, Setup
from rlrun.config.schema import Config
from rlrun.core.child import usable_cores
from rlrun.envs.compiled import CompiledEnv
from rlrun.pipelines import expert, runtime
from rlrun.pipelines.request import Request
from rlrun.runs.folder import RunFolder, refuse_taken

log = logging.getLogger(__name__)


class Checked(NamedTuple):
    setup: Setup
    devices: list[Any]
    threads: int


class Checker:
    """Checks configs. What several of them share is checked once."""

    def __init__(self, cores: int | None = None) -> None:
        runtime.prepare()
        self.builder = Builder(cores or usable_cores())
        self.seen: set[Any] = set()
        self.experts: dict[str, Ring] = {}

    def __call__(self, config: Config, folder: RunFolder | None = None) -> Checked:
        """`folder` is that of a run which has begun, and which goes on with what it began with."""
        if config.run_dir:
            refuse_taken(Path(config.run_dir).expanduser())
        setup = self.builder.setup(config)
        # The threads decide how sums are rounded.
        threads = config.threads or (folder and folder.read_provenance().get("threads"))
        threads = threads or runtime.threads_for(setup, self.builder.cores)
        devices = runtime.start(config.device, threads)
        if devices[0].platform == "cpu" and runtime.sees_images(setup):
            runtime.keep_scratch_memory()
        checks.check_parts(setup)
        if expert.wants_expert(setup):
            setup = expert.with_expert(setup, self._expert(setup, folder))
        if (program := program_of(setup)) not in self.seen:
            checks.check_shapes(setup, devices[0])
            if config.train.warmup >= config.total_steps:
                log.warning(
                    f"All steps are warm-up (train.warmup={config.train.warmup}), "
                    "so nothing is learnt."
                )
            self.seen.add(program)
        return Checked(setup, devices, threads)

    def _expert(self, setup: Setup, folder: RunFolder | None) -> Ring:
        if folder and folder.expert_file.exists():
            return expert.reload(setup, folder.expert_file)
        config = setup.config
        if (key := repr((config.expert, config.env, config.eval.max_steps))) not in self.experts:
            self.experts[key] = expert.gather(setup)
        return self.experts[key]


def check(request: Request) -> dict[str, str]:
    """`rlrun check`: what was found, by topic."""
    setup, devices, _ = Checker()(request.config())
    checks.check_iteration(setup.agent)
    config, spaces, state = setup.config, setup.agent.spaces, checks.state_shapes(setup.agent)
    loop = "compiled" if isinstance(setup.env, CompiledEnv) else f"hosted ({setup.env.manager})"
    parameters = sum(leaf.size for leaf in jax.tree.leaves(state.learner.params))
    return {
        "env": f"{config.env.id or config.env.name}, {config.env.num_envs} envs, {loop}",
        "observations": str(spaces.obs),
        "actions": f"{spaces.action}{', with masks' * spaces.masked}",
        "algo": f"{config.algo}, preset {config.preset}, {parameters:,} parameters",
        "memory": f"{decimal(checks.size_of(state))} on {runtime.describe(devices[0])}",
    }


def program_of(setup: Setup) -> Any:
    """Equal for setups that differ only in seed and traced values, and so share a program."""
    leaves, structure = jax.tree.flatten((setup.agent, setup.env, setup.eval_env))
    return structure, tuple(getattr(leaf, "shape", None) for leaf in leaves), setup.config.device
