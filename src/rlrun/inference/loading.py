"""Loading a saved agent from a checkpoint."""

import contextlib
import functools
import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from rlrun.actor import Deployed
from rlrun.agent import Agent
from rlrun.assembly import resources, trust
from rlrun.assembly.build import Builder, Env, Setup, as_learnt, build_agent
from rlrun.assembly.checks import state_shapes
from rlrun.config import overrides, secrets, yaml_files
from rlrun.config.compose import amend
from rlrun.config.request import Request
from rlrun.config.schema import Config
from rlrun.config.validate import eval_env
from rlrun.core import nested
from rlrun.core.clock import Step
from rlrun.core.errors import RunError, UsageError
from rlrun.envs.python.manager import PythonEnv
from rlrun.envs.python.sync import SyncVectorEnv
from rlrun.envs.python.vector import Episode
from rlrun.inference.function_policy import RANDOM, FunctionRun, find_function
from rlrun.loops.evaluation import Act, EvalPolicy, EvalSettings
from rlrun.runs import migrations
from rlrun.runs.checkpoint import Checkpoint
from rlrun.runs.folder import RunFolder, checkpoint_at
from rlrun.spaces.signature import Spaces
from rlrun.system import runtime
from rlrun.system.machine import usable_cores

log = logging.getLogger(__name__)

EPISODES = 10
"""For a run that was trained with no evaluation."""


class LoadedRun(NamedTuple):
    """A saved agent, and the env to run it in."""

    setup: Setup
    deployed: Deployed
    step: int

    @property
    def config(self) -> Config:
        return self.setup.config

    @property
    def spaces(self) -> Spaces:
        return self.setup.agent.spaces

    def policy(self, envs: SyncVectorEnv, episode: Episode) -> Act:
        wanted, seed = self.config.eval, np.uint32(self.config.seed)
        settings = EvalSettings(1, wanted.max_steps, wanted.deterministic)
        policy = EvalPolicy(settings, self.setup.agent, self.deployed, seed, Step.at(self.step))
        act: Act = jax.device_put(policy).act
        return act


def load_run(
    path: Path,
    checkpoint: str,
    texts: overrides.Given,
    config_dirs: Sequence[Path] = (),
    trusted: bool = False,
) -> LoadedRun:
    runtime.prepare()
    saved = open_checkpoint(path, checkpoint, trusted)
    config, env = _evaluation_of(saved, texts, config_dirs)
    env = as_learnt(env, saved.header.spaces, "The agent")
    agent, deployed = restore_agent(saved, env.spaces)
    setup = Setup(config, agent, env, env)
    runtime.start(config.device, resources.threads_for(setup, usable_cores()))
    return LoadedRun(setup, deployed, saved.header.step)


def _evaluation_of(
    saved: Checkpoint, texts: overrides.Given, config_dirs: Sequence[Path]
) -> tuple[Config, Env]:
    """A stored run's config with an evaluation's overrides, and the env that it names."""
    job = {
        _for_evaluation(key): value
        for key, value in overrides.single_job(overrides.parse(texts)).items()
    }
    # The device that a run was trained on need not be the one that evaluates it.
    defaults: overrides.Job = {"device": "auto"}
    if not amend(saved.header.config, {}).eval.episodes:
        defaults["eval.episodes"] = EPISODES
    config = amend(saved.header.config, defaults | job, tuple(config_dirs))
    for key in job:
        if not nested.is_under(key, ("eval", "seed", "device", "threads", "log.info")):
            raise UsageError(
                f"{key} belongs to training. An evaluation takes env, eval, seed and device."
            )
    if not config.eval.episodes:
        raise UsageError("An evaluation needs at least one episode.")
    with naming_working_dir(_folder_of(saved.path)):
        env = Builder(usable_cores()).env(eval_env(config))
    for reason in env.refusals if isinstance(env, PythonEnv) else ():
        log.warning(reason)
    return config, env


def load_function(
    name: str, arguments: Sequence[str], checkpoint: str, config_dirs: Sequence[Path], trusted: bool
) -> FunctionRun:
    """`arguments` are overrides. After a run's folder, it plays that run's evaluation episodes."""
    runtime.prepare()
    if name != RANDOM:
        find_function(name)
    if arguments and ("=" not in arguments[0] or os.path.exists(arguments[0])):
        saved = open_checkpoint(Path(arguments[0]), checkpoint, trusted)
        config, env = _evaluation_of(saved, arguments[1:], config_dirs)
        runtime.start(config.device, 1)
        return FunctionRun(name, config, env.spaces, saved.header.step)
    config = Request.of(arguments, None, config_dirs).config()
    if not config.eval.episodes:
        raise UsageError("An evaluation needs at least one episode.")
    env = Builder(usable_cores()).env(eval_env(config))
    if isinstance(env, PythonEnv) and env.refusals:
        raise UsageError(env.refusals[0])
    runtime.start(config.device, 1)
    return FunctionRun(name, config, env.spaces)


def open_checkpoint(path: Path, which: str, trusted: bool = False, env: bool = True) -> Checkpoint:
    """A checkpoint whose config has passed the rule of trust. Without `env`, that is not asked."""
    saved = Checkpoint(checkpoint_at(path, which))
    folder, config = _folder_of(saved.path), saved.header.config
    if folder:
        read_file = functools.partial(yaml_files.read_config, folder.config_file)
        config = migrations.with_typed_keys(config, saved.version, read_file)
    unused = ("expert", "callbacks", "log", *(() if env else ("env", "eval")))
    config = saved.header.config = secrets.unread(config, unused)
    trust.refuse_resolvers(config, saved.path)
    used = {key: value for key, value in config.items() if key not in unused}
    trust.check(used, saved.path, folder, trusted)
    return saved


def restore_agent(saved: Checkpoint, spaces: Spaces | None = None) -> tuple[Agent, Deployed]:
    """`spaces` are those of another env, once they are matched with the agent's own."""
    agent = build_agent(amend(saved.header.config, {}), spaces or saved.header.spaces)
    return agent, saved.fill({"actor": state_shapes(agent).deployed})["actor"]


@contextlib.contextmanager
def naming_working_dir(folder: RunFolder | None) -> Iterator[None]:
    """An env that fails in another folder may be reading a file by a relative path."""
    try:
        yield
    except RunError as error:
        if not folder or folder.working_dir in (None, os.getcwd()):
            raise
        hint = f"The run was started in {folder.working_dir}. A relative path may need that folder."
        raise RunError(f"{error}\n{hint}", error.trace) from None


def _folder_of(checkpoint: Path) -> RunFolder | None:
    folder = RunFolder(checkpoint.absolute().parent.parent)
    return folder if checkpoint.absolute().parent.name == "checkpoints" else None


def _for_evaluation(key: str) -> str:
    key = "env.name" if key == "env" else key
    if key == "env.num_envs":
        return "eval.num_envs"
    return f"eval.{key}" if key.startswith("env.") else key
