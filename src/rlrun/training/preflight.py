"""Whether a config can train: every check short of training, before any folder is made."""

import dataclasses
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from rlrun.assembly import checks, hooks, needs, resources, trust
from rlrun.assembly.build import Builder, Setup, with_buffer_fields
from rlrun.assembly.episode_steps import with_episode_steps
from rlrun.assembly.free_memory import check_memory
from rlrun.buffers.ring import Ring
from rlrun.config.schema import Config
from rlrun.config.validate import eval_env
from rlrun.core.errors import UsageError
from rlrun.envs.python.manager import PythonEnv
from rlrun.inference.matches import opponents_of
from rlrun.runs.checkpoint import Checkpoint
from rlrun.runs.folder import RunFolder, refuse_taken
from rlrun.spaces.entities import sizes_of, with_room
from rlrun.spaces.sets import Sizes, TooManyRows
from rlrun.system import cache, process, runtime
from rlrun.system.machine import usable_cores
from rlrun.training import expert, warm_start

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
        self.most_threads, self.has_forgotten = 1, False
        self.seen: set[Any] = set()
        self.warned_of_warmup: set[int] = set()
        self.warm_start_notices: set[str] = set()
        self.experts: dict[str, Ring] = {}
        self.shortest_episodes: dict[str, int] = {}

    def __call__(
        self,
        config: Config,
        folder: RunFolder | None = None,
        runs_here: bool = True,
        rows: Sizes | None = None,
    ) -> CheckedSetup:
        """Check a config.

        Args:
            config: Of a new run, or of one that goes on.
            folder: When resuming, the run's, whose thread count and expert data are reused.
            runs_here: If not, nothing is asked of this machine's devices and memory.
            rows: The least that its sets must hold.
        """
        if config.run_dir:
            refuse_taken(Path(config.run_dir).expanduser())
        config = expert.with_data_found(config, folder) if folder else config
        source = warm_start.source_of(config, folder)
        setup = self.builder.setup(config, source.header.spaces if source else None, rows)
        last = folder and folder.checkpoint("last")
        if rows is None and sizes_of(setup.agent.spaces) and last and last.exists():
            return self(config, folder, runs_here, sizes_of(Checkpoint(last).header.spaces))
        for reason in _refusals(setup):
            if folder is None:
                raise UsageError(reason)
            log.warning(reason)
        devices, threads = self.start(setup, folder, runs_here)
        checks.check_devices(setup, devices if runs_here else None)
        needs.check_parts(config, setup.agent)
        checks.warn_of_guessed_images(setup)
        if folder is None:
            setup = with_episode_steps(setup, self.shortest_episodes)
            self._check_limits(setup)
        hooks.check(config)
        if setup.agent.spaces.players:
            opponents_of(config, setup.agent.spaces)
        if source and not (folder and folder.checkpoint("last").exists()):
            setup = warm_start.with_warm_start(setup, source, self.warm_start_notices)
        if expert.wants_expert(setup):
            try:
                agent = with_buffer_fields(setup.agent, expert=self._expert(setup, folder))
            except TooManyRows as error:
                larger = with_room(setup.agent.spaces, error.sizes, spare=1.5)
                return self(config, folder, runs_here, sizes_of(larger))
            setup = dataclasses.replace(setup, agent=agent)
        if (program := (program_of(setup), config.eval.episodes)) not in self.seen:
            if runs_here:
                check_memory(setup, devices[0])
            else:
                checks.check_shapes(setup)
            self.seen.add(program)
        warmup = config.train.warmup
        if warmup >= config.total_steps and warmup not in self.warned_of_warmup:
            log.warning(f"All steps are warm-up (train.warmup={warmup}), so nothing is learnt.")
            self.warned_of_warmup.add(warmup)
        if folder is None:
            trust.remember(config.to_dict())
        return CheckedSetup(setup, devices, threads)

    def start(
        self, setup: Setup, folder: RunFolder | None, runs_here: bool
    ) -> tuple[list[Any], int]:
        """Start JAX for a setup, before anything else does. Returns its devices and its threads."""
        self._forget_earlier_traces(setup)
        # The thread count affects how sums are rounded.
        threads = setup.config.threads or (folder and folder.read_provenance().get("threads"))
        threads = threads or resources.threads_for(setup, self.builder.cores)
        devices = runtime.start(setup.config.device if runs_here else "auto", threads)
        if runtime.is_cpu(devices[0]) and setup.agent.spaces.has_images:
            process.keep_freed_memory()
        self.most_threads = max(self.most_threads, threads)
        return devices, threads

    def _check_limits(self, setup: Setup) -> None:
        config = setup.config
        for wanted, env in ((config.env, setup.env), (eval_env(config), setup.eval_env)):
            if (key := (repr(wanted), *config.limits_by_key)) not in self.seen:
                checks.check_limits(config, env)
                self.seen.add(key)

    def _forget_earlier_traces(self, setup: Setup) -> None:
        """JAX would reuse what it traced for an earlier call, with the data that was read then."""
        named = [env._target_ for env in (setup.config.env, eval_env(setup.config))]
        own_envs = all(name is None or name.startswith("rlrun.") for name in named)
        if not (self.has_forgotten or (own_envs and cache.is_own_code(setup.agent))):
            runtime.forget_traces_of_user_code()
            self.has_forgotten = True

    def _expert(self, setup: Setup, folder: RunFolder | None) -> Ring:
        if folder and folder.expert_file.exists():
            return expert.reload(setup, folder.expert_file)
        config = setup.config
        # With memory, the transitions are stored in a form that depends on the agent.
        form = setup.agent.recurrence and (config.model, setup.agent.window)
        played = (config.env, config.eval.max_steps, setup.agent.spaces)
        key = repr((config.expert, config.algo, played, form))
        if key not in self.experts:
            self.experts[key] = expert.gather(setup)
        if folder:
            expert.require_unchanged(config, self.experts[key], folder)
        return self.experts[key]


def _refusals(setup: Setup) -> Iterator[str]:
    """Why a new run must not start. A stored one still resumes."""
    for env in (setup.env, setup.eval_env):
        if isinstance(env, PythonEnv):
            yield from env.refusals
    if (goal_env := getattr(setup.agent.buffer, "goal_env", None)) and goal_env.refusal:
        yield goal_env.refusal


def program_of(setup: Setup) -> Any:
    """Equal for setups that differ only in seed and traced values, and so share a program."""
    leaves, structure = jax.tree.flatten((setup.agent, setup.env, setup.eval_env))
    return (
        structure,
        tuple(np.shape(leaf) for leaf in leaves),
        setup.config.device,
        setup.config.devices,
    )
