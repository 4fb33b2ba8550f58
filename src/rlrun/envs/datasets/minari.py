"""Reading and writing Minari datasets."""

import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from rlrun.core.errors import UsageError
from rlrun.core.signature import MASK_KEY, Spaces
from rlrun.envs.datasets.recording import Recording
from rlrun.envs.python.factory import Env
from rlrun.envs.python.spaces import read_action_space, read_obs_space
from rlrun.system.importing import import_module, require_extra


def write_dataset(
    folder: Path, name: str, env: Env, episodes: Iterable[Recording], algorithm: str
) -> None:
    minari = import_module("minari")
    episode_buffer = import_module("minari.data_collector").EpisodeBuffer
    folder.mkdir()
    storage = import_module("minari.dataset.minari_storage").MinariStorage.new(
        folder.resolve() / "data", env.observation_space, env.action_space, jpeg_encoding=False
    )
    for number, episode in enumerate(episodes):
        fields = episode._asdict()
        infos = {} if (masks := fields.pop("masks")) is None else {MASK_KEY: masks}
        storage.update_episodes([episode_buffer(id=number, infos=infos, **fields)])
    metadata = {
        "dataset_id": name,
        "minari_version": minari.__version__,
        "algorithm_name": algorithm,
    }
    # Only from a named entry point can Minari make the env again.
    if env.spec and isinstance(env.spec.entry_point, str):
        metadata["env_spec"] = json.dumps(json.loads(env.spec.to_json()))
    storage.update_metadata(metadata)


def read_dataset(location: str) -> tuple[Spaces, Iterator[Recording]]:
    """`location` is a dataset's folder, or the id of one among Minari's local datasets."""
    require_extra("data", "expert.data_path")
    local = Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets"), location, "data")
    candidates = [
        candidate.expanduser() for candidate in (Path(location, "data"), Path(location), local)
    ]
    if not (
        found := [candidate for candidate in candidates if (candidate / "metadata.json").is_file()]
    ):
        raise UsageError(
            f"There is no Minari dataset at {location}: data/metadata.json is missing."
        )
    try:
        dataset = import_module("minari").MinariDataset(found[0])
        episodes = [
            Recording(
                e.observations,
                e.actions,
                e.rewards,
                e.terminations,
                e.truncations,
                (e.infos or {}).get(MASK_KEY),
            )
            for e in dataset.iterate_episodes()
        ]
    except (OSError, ValueError, KeyError, ImportError) as error:
        raise UsageError(f"Cannot read the dataset {location}: {error}") from None
    obs, action = read_obs_space(dataset.observation_space), read_action_space(dataset.action_space)
    return Spaces(obs, action), iter(episodes)
