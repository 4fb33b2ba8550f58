"""`rlrun collect`: a policy's episodes as a Minari dataset or a table."""

import re
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from rlrun.assembly.envs import gymnasium_factory
from rlrun.config.validate import eval_env
from rlrun.core.errors import UsageError
from rlrun.data.minari import write_dataset
from rlrun.data.recording import Recording
from rlrun.data.sources import is_table
from rlrun.data.writing import write_table
from rlrun.envs.python.sync import SyncVectorEnv
from rlrun.inference.function_policy import FunctionRun
from rlrun.inference.recording import Run, record_episode, with_room_for
from rlrun.runs.files import replacing
from rlrun.system.importing import require_extra


class Collected(NamedTuple):
    returns: list[float]
    lengths: list[int]


def collect(run: Run, out: Path) -> Collected:
    """The dataset appears whole or not at all. A JAX env is played in its Gymnasium form."""
    require_extra("data", "rlrun collect")
    if run.spaces.players:
        raise UsageError("A dataset holds one agent's or one team's steps, and not a game's turns.")
    if out.exists() and (is_table(str(out)) or not out.is_dir() or any(out.iterdir())):
        raise UsageError(f"{out} exists already, and is never overwritten. Choose another --out.")
    return with_room_for(run, lambda run: _collect(run, out))


def _collect(run: Run, out: Path) -> Collected:
    config, collected = run.config, Collected([], [])
    name = re.sub(r"[^\w-]", "-", out.resolve().name)
    name += "" if re.search(r"-v\d+$", name) else "-v0"  # Minari's ids end in a version.

    def episodes(envs: SyncVectorEnv) -> Iterator[Recording]:
        for number in range(config.eval.episodes):
            episode = record_episode(run, envs, number)
            collected.returns.append(float(episode.rewards.sum()))
            collected.lengths.append(len(episode.rewards))
            yield episode

    author = run.name if isinstance(run, FunctionRun) else config.algo
    out.parent.mkdir(parents=True, exist_ok=True)
    envs = SyncVectorEnv(gymnasium_factory(eval_env(config)), run.spaces, range(1))
    with closing(envs), replacing(out) as draft:
        if is_table(str(out)):
            write_table(draft, envs.spaces, episodes(envs))
        else:
            env = envs.adapters[0].env
            write_dataset(draft, name, env, episodes(envs), author, run.spaces, not config.secrets)
    return collected
