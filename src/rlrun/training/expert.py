"""The transitions that imitation and offline learning start from, collected or read."""

import dataclasses
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import jax
import numpy as np

from rlrun.assembly.build import Setup
from rlrun.assembly.envs import gymnasium_factory
from rlrun.buffers.ring import Ring
from rlrun.config.schema import Config
from rlrun.core import trees
from rlrun.core.errors import UsageError
from rlrun.data import sources
from rlrun.data.recording import Recording
from rlrun.envs.python.sync import SyncVectorEnv
from rlrun.inference.function_policy import FunctionRun
from rlrun.inference.loading import LoadedRun, open_checkpoint, restore_agent
from rlrun.inference.recording import Run, record_episode
from rlrun.runs.checkpoint import Checkpoint
from rlrun.runs.dataset import DatasetNote
from rlrun.runs.folder import RunFolder
from rlrun.spaces.matching import require_fit
from rlrun.spaces.signature import Spaces


def wants_expert(setup: Setup) -> bool:
    config = setup.config
    given = [key for key in ("model_path", "data_path", "policy") if getattr(config.expert, key)]
    if not hasattr(setup.agent.buffer, "expert"):
        if given:
            raise UsageError(
                f"algo={config.algo} does not use expert.{given[0]}. Use bc, sqil, iql or rebrac."
            )
        return False
    if len(given) != 1:
        raise UsageError(
            f"algo={config.algo} needs exactly one of expert.model_path (a run or a checkpoint), "
            "expert.data_path (a dataset or a table) and expert.policy (a function)."
        )
    return True


def with_data_found(config: Config, folder: RunFolder) -> Config:
    """For a run that goes on from another working folder, the dataset's absolute path."""
    location, note = config.expert.data_path, DatasetNote.read(folder)
    if not (location and note) or Path(location).expanduser().exists():
        return config
    source = dataclasses.replace(config.expert, data_path=note.path)
    return dataclasses.replace(config, expert=source)


def gather(setup: Setup) -> Ring:
    source, agent = setup.config.expert, setup.agent
    if location := source.data_path:
        for_cloning = not getattr(agent.learner, "needs_rewards", True)
        steps = sources.read_steps(location, vars(source.columns), agent.spaces, for_cloning)
    elif source.policy:
        # With a seed of its own, so that every run gets the same data.
        run = FunctionRun(source.policy, dataclasses.replace(setup.config, seed=0), agent.spaces)
        steps = sources.joined(_record(run, agent.spaces), agent.spaces)
    else:
        steps = sources.joined(_collect(setup, Path(source.model_path or "")), agent.spaces)
    if agent.spaces.has_reset_steps:
        steps = steps._replace(is_reset=np.zeros_like(steps.terminated))
    if agent.recurrence:
        steps = jax.device_get(agent.recurrence.of_recording(steps, agent.window))
    return Ring.holding(steps)


def require_unchanged(config: Config, expert: Ring, folder: RunFolder) -> None:
    """For a run that holds no copy of its data."""
    location, last = config.expert.data_path, folder.checkpoint("last")
    if not location:
        return
    note, saved = DatasetNote.read(folder), Checkpoint(last).header if last.exists() else None
    known = (saved and saved.dataset_sha256) or (note and note.sha256)
    otherwise = f"To go on with the data as it is, start a run with init.from={folder.path}."
    if saved and not known:
        missing = folder.dataset_file if config.train.offline else folder.expert_file
        raise UsageError(
            f"{missing} is missing, so nothing shows that {location} is the data that this run "
            f"began with. Put that file back. {otherwise}"
        )
    if known and known != DatasetNote.of(location, expert).sha256:
        raise UsageError(
            f"The dataset {location} has changed since this run began. Put the old one back, or "
            f"name it in expert.data_path. {otherwise}"
        )


def reload(setup: Setup, path: Path) -> Ring:
    like = Ring.holding(jax.device_get(setup.agent.blank_transitions()))
    ring: Ring = Checkpoint(path).fill(trees.each(lambda _: ..., like))
    return ring


def _collect(setup: Setup, path: Path) -> Iterable[Recording]:
    """Run the expert greedily in this env, with its own seed, so every run gets the same data."""
    saved = open_checkpoint(path.expanduser(), "chosen", env=False)
    (agent, deployed), run_spaces = restore_agent(saved), setup.agent.spaces
    require_fit(agent.spaces.unshaped(), run_spaces.unshaped(), "expert")
    greedy = dataclasses.replace(setup.config.eval, deterministic=True)
    config = dataclasses.replace(setup.config, eval=greedy, seed=saved.header.config["seed"])
    run = LoadedRun(
        dataclasses.replace(setup, config=config, agent=agent), deployed, saved.header.step
    )
    spaces = run_spaces.with_action(agent.spaces.action, run_spaces.masked)
    return _record(run, spaces)


def _record(run: Run, spaces: Spaces) -> list[Recording]:
    with closing(SyncVectorEnv(gymnasium_factory(run.config.env), spaces, range(1))) as envs:
        return [record_episode(run, envs, number) for number in range(run.config.expert.episodes)]
