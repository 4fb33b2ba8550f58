"""Loading a saved agent from a checkpoint."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from rlrun.agent import Actor, Agent
from rlrun.config import overrides, resources
from rlrun.config.build import Builder, Setup, build_agent
from rlrun.config.checks import state_shapes
from rlrun.config.compose import reread
from rlrun.config.validate import eval_env
from rlrun.core.errors import UsageError
from rlrun.runs.checkpoint import Checkpoint
from rlrun.runs.folder import RunFolder
from rlrun.system import runtime
from rlrun.system.importing import add_to_import_path
from rlrun.system.machine import usable_cores


class LoadedRun(NamedTuple):
    """A saved agent, and the env to run it in."""

    setup: Setup
    actor: Actor
    step: int


def load_run(
    path: Path, checkpoint: str, texts: Sequence[str], config_dirs: Sequence[Path] = ()
) -> LoadedRun:
    runtime.prepare()
    saved = open_checkpoint(path, checkpoint)
    job = {
        _for_evaluation(key): value
        for key, value in overrides.single_job(overrides.parse(texts)).items()
    }
    # The device that a run was trained on need not be the one that evaluates it.
    config = reread(saved.header.config, {"device": "auto"} | job, tuple(config_dirs))
    for key in job:
        if key.partition(".")[0] not in ("eval", "seed", "device", "threads"):
            raise UsageError(
                f"{key} belongs to training. An evaluation takes env, eval, seed and device."
            )
    env = Builder(usable_cores()).env(eval_env(config))
    saved.header.spaces.require_fit(env.spaces, "agent")
    agent, actor = restore_actor(saved)
    setup = Setup(config, agent, env, env)
    runtime.start(config.device, resources.threads_for(setup, usable_cores()))
    return LoadedRun(setup, actor, saved.header.step)


def open_checkpoint(path: Path, which: str) -> Checkpoint:
    if path.is_file():
        return Checkpoint(path)
    folder = RunFolder.existing(path)
    find_user_code(folder)
    return Checkpoint(folder.checkpoint(which))


def restore_actor(saved: Checkpoint) -> tuple[Agent, Actor]:
    agent = build_agent(reread(saved.header.config), saved.header.spaces)
    return agent, saved.fill({"actor": state_shapes(agent).actor})["actor"]


def find_user_code(folder: RunFolder) -> None:
    """A user's module is also looked for where the run was started."""
    if started_in := folder.read_provenance().get("working_dir"):
        add_to_import_path(started_in, first=False)


def _for_evaluation(key: str) -> str:
    key = "env.name" if key == "env" else key
    if key == "env.num_envs":
        return "eval.num_envs"
    return f"eval.{key}" if key.startswith("env.") else key
