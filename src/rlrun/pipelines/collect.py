"""`rlrun collect`: a trained agent's episodes as a Minari dataset."""

import re
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from rlrun.config.build import gymnasium_recipe
from rlrun.config.validate import eval_env
from rlrun.core.errors import UsageError
from rlrun.core.importing import require_extra
from rlrun.envs.datasets import Recording, write_dataset
from rlrun.envs.hosted.local import LocalPool
from rlrun.pipelines.episodes import record
from rlrun.pipelines.player import Player
from rlrun.runs.files import replacing


class Collected(NamedTuple):
    returns: list[float]
    lengths: list[int]


def collect(player: Player, out: Path) -> Collected:
    """The dataset appears whole or not at all. A compiled env is played in its Gymnasium form."""
    require_extra("data", "rlrun collect")
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise UsageError(f"{out} exists already, and is never overwritten. Choose another --out.")
    config, collected = player.setup.config, Collected([], [])
    name = re.sub(r"[^\w-]", "-", out.resolve().name)
    name += "" if re.search(r"-v\d+$", name) else "-v0"  # Minari's ids end in a version.

    def episodes(pool: LocalPool) -> Iterator[Recording]:
        for number in range(config.eval.episodes):
            episode = record(player, pool, number)
            collected.returns.append(float(episode.rewards.sum()))
            collected.lengths.append(len(episode.rewards))
            yield episode

    out.parent.mkdir(parents=True, exist_ok=True)
    pool = LocalPool(gymnasium_recipe(eval_env(config)), player.setup.eval_env.spaces, range(1))
    with closing(pool), replacing(out) as draft:
        write_dataset(draft, name, pool.slots[0].env, episodes(pool), config.algo)
    return collected
