"""Loading a saved agent from a checkpoint."""

import contextlib
import functools
import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from rlrun.actor import Deployed
from rlrun.agent import Agent
from rlrun.assembly import trust
from rlrun.assembly.build import Setup, build_agent
from rlrun.assembly.checks import state_shapes
from rlrun.config import secrets, yaml_files
from rlrun.config.compose import amend
from rlrun.config.schema import Config
from rlrun.core.clock import Step
from rlrun.core.errors import RunError
from rlrun.envs.python.sync import SyncVectorEnv
from rlrun.envs.python.vector import Episode
from rlrun.loops.evaluation import Act, EvalPolicy, EvalSettings
from rlrun.runs import limits, migrations
from rlrun.runs.checkpoint import Checkpoint
from rlrun.runs.folder import RunFolder, checkpoint_at
from rlrun.spaces.signature import Spaces

log = logging.getLogger(__name__)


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
        wanted, seed = self.config.eval, np.uint32(episode.seed)
        settings = EvalSettings(1, wanted.max_steps, wanted.deterministic)
        policy = EvalPolicy(settings, self.setup.agent, self.deployed, seed, Step.at(self.step))
        act: Act = jax.device_put(policy).act
        return act


def open_checkpoint(path: Path, which: str, trusted: bool = False, env: bool = True) -> Checkpoint:
    """A checkpoint whose config has passed the rule of trust. Without `env`, that is not asked."""
    saved = Checkpoint(checkpoint_at(path, which))
    folder, config = folder_of(saved.path), saved.header.config
    if folder:
        read_file = functools.partial(yaml_files.read_config, folder.config_file)
        config = migrations.with_typed_keys(config, saved.version, read_file)
    unused = ("expert", "callbacks", "log", *(() if env else ("env", "eval")))
    config = saved.header.config = secrets.unread(config, unused)
    trust.refuse_resolvers(config, saved.path)
    used = {key: value for key, value in config.items() if key not in unused}
    trust.check(used, saved.path, folder, trusted)
    return saved


def open_to_deploy(path: Path, which: str, trusted: bool) -> Checkpoint:
    """With no env, and with a warning unless it is known to keep its run's limits."""
    saved = open_checkpoint(path, which, trusted, env=False)
    chosen = saved.header.counters.evidence.chosen if saved.path.stem == "chosen" else None
    if saved.header.config.get("limits") and not chosen:
        log.warning(f"{saved.path} has not been checked against its run's limits. See rlrun eval.")
    for key, found in chosen.limits.items() if chosen else ():
        if not found["holds"]:
            log.warning(f"This model does not keep its limit: {limits.describe(key, found)}.")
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


def folder_of(checkpoint: Path) -> RunFolder | None:
    folder = RunFolder(checkpoint.absolute().parent.parent)
    return folder if checkpoint.absolute().parent.name == "checkpoints" else None
