"""Reading and writing Minari datasets."""

import contextlib
import functools
import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import gymnasium.spaces as gym
import msgspec
import numpy as np

from rlrun.core.errors import UsageError
from rlrun.data.recording import Recording
from rlrun.envs.python.factory import Env
from rlrun.envs.python.spaces import read_action_space, read_obs_space, to_gymnasium
from rlrun.spaces.kinds import Parts
from rlrun.spaces.leaves import AGENTS, STATE
from rlrun.spaces.signature import MASK_KEY, Spaces
from rlrun.spaces.team import OUTCOMES_KEY
from rlrun.system.importing import import_module, require_extra

REQUIRED = ("observation_space", "action_space", "data_format", "total_episodes", "dataset_id")

OWN_SPACES = "rlrun_spaces"
"""In the metadata: what Minari's spaces cannot say, which is sets, pointers and joint masks."""


def write_dataset(
    folder: Path,
    name: str,
    env: Env,
    episodes: Iterable[Recording],
    algorithm: str,
    own_spaces: Spaces,
    with_spec: bool = True,
) -> None:
    """An env's spec holds its arguments."""
    minari = import_module("minari")
    episode_buffer = import_module("minari.data_collector").EpisodeBuffer
    folder.mkdir()
    observed = to_gymnasium(own_spaces.obs) if own_spaces.sets else env.observation_space
    spaces = (_renamed(space, _stored_key) for space in (observed, env.action_space))
    storage = import_module("minari.dataset.minari_storage").MinariStorage.new(
        folder.resolve() / "data", *spaces, jpeg_encoding=False
    )
    for number, episode in enumerate(episodes):
        fields = _renamed(episode._asdict(), _stored_key)
        del fields["infos"]  # Minari needs each key at every step.
        infos = {} if (masks := fields.pop("masks")) is None else {MASK_KEY: masks}
        if (outcomes := fields.pop("agents")) is not None:  # Minari has an info for the reset too.
            infos[OUTCOMES_KEY] = np.concatenate([np.zeros_like(outcomes[:1]), outcomes])
        if key := own_spaces.duration:
            infos[_stored_key(key)] = np.pad(episode.durations(key), (1, 0))
        storage.update_episodes([episode_buffer(id=number, infos=infos, **fields)])
    _add_checksums(folder / "data" / "main_data.hdf5")
    metadata = {
        "dataset_id": name,
        "minari_version": minari.__version__,
        "algorithm_name": algorithm,
        "dataset_size": storage.get_size(),
        **({AGENTS: list(own_spaces.agents)} if own_spaces.agents else {}),
    }
    if own_spaces.sets or any(len(dim) > 1 for dim in own_spaces.axes):
        declared = Spaces(own_spaces.obs, own_spaces.masked_action, agents=own_spaces.agents)
        metadata[OWN_SPACES], with_spec = msgspec.json.encode(declared).decode(), False
    # Only from a named entry point can Minari make the env again.
    with contextlib.suppress(TypeError, ValueError):  # Or a wrapper's arguments are not JSON.
        if with_spec and env.spec and isinstance(env.spec.entry_point, str):
            metadata["env_spec"] = json.dumps(json.loads(env.spec.to_json()))
    storage.update_metadata(metadata)


def read_dataset(location: str, env: Spaces | None) -> tuple[Spaces, Iterator[Recording]]:
    """`location` is a dataset's folder or its local id. Its keys are named as `env` has them."""
    require_extra("data", "expert.data_path")
    local = Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets"), location, "data")
    candidates = [
        candidate.expanduser() for candidate in (Path(location, "data"), Path(location), local)
    ]
    if not (
        found := [candidate for candidate in candidates if (candidate / "metadata.json").is_file()]
    ):
        raise UsageError(
            f"There is no Minari dataset at {location}: data/metadata.json is missing. "
            "A table's name ends in .csv, .tsv or .parquet."
        )
    metadata = _checked_metadata(file := found[0] / "metadata.json")
    agents = metadata.get(AGENTS) or ()
    known = (*_keys(env.obs), *_keys(env.action)) if env else agents
    keys = {_stored_key(key): key for key in known}
    restore = functools.partial(_renamed, rename=lambda key: keys.get(key, key))
    try:
        dataset = import_module("minari").MinariDataset(found[0])
        file = next(found[0].glob("*.hdf5"), found[0])
        episodes = [
            Recording(
                restore(e.observations),
                restore(e.actions),
                e.rewards,
                e.terminations,
                e.truncations,
                (e.infos or {}).get(MASK_KEY),
                agents=e.infos[OUTCOMES_KEY][1:] if agents else None,
                infos=_durations(e, env.duration) if env and env.duration else (),
            )
            for e in dataset.iterate_episodes()
        ]
        spaces = _spaces(restore(dataset.observation_space), restore(dataset.action_space), agents)
        if OWN_SPACES in metadata:
            spaces = msgspec.json.decode(metadata[OWN_SPACES], type=Spaces)
    except UsageError:
        raise
    except Exception as error:  # HDF5 and Minari raise errors of every kind for a damaged file.
        cause = f"{type(error).__name__}: {error}" if str(error) else "It is malformed."
        raise UsageError(f"Cannot read the dataset {location}, in {file}. {cause}") from None
    return spaces, iter(episodes)


def _durations(episode: Any, key: str) -> list[dict[str, float]]:
    """Each step's, as its info. The reset's info may come before them."""
    times = np.ravel((episode.infos or {}).get(_stored_key(key), ()))
    return [{key: time} for time in times[-len(episode.rewards) :].tolist()]


def _spaces(obs: Any, action: Any, agents: Sequence[str | int]) -> Spaces:
    if not agents:
        return Spaces(read_obs_space(obs), read_action_space(action))
    members = {name: _spaces(obs[AGENTS][name], action[name], ()) for name in agents}
    return Spaces.of_team(members, read_obs_space(obs[STATE]) if STATE in obs.spaces else None)


def _add_checksums(file: Path) -> None:
    """Minari writes none, so a damaged array would be read as other numbers."""
    h5py, plain = import_module("h5py"), file.rename(file.with_suffix(".plain"))
    # From this version on, HDF5 also checks its own records.
    with h5py.File(plain) as old, h5py.File(file, "w", libver="v110", track_order=True) as new:

        def copy(name: str, item: Any) -> None:
            if isinstance(item, h5py.Group):
                new.create_group(name).attrs.update(item.attrs)
            else:  # Zeros have a checksum of zero, but cannot be unzipped.
                new.create_dataset(name, data=item[()], compression=1, fletcher32=True)

        old.visititems(copy)
    plain.unlink()


def _stored_key(key: str | int) -> str:
    """HDF5 takes only text, in which a slash or a lone dot is a path."""
    return str(key).replace("/", "|") if key not in ("", ".") else f"_{key}"


def _keys(space: Any) -> Iterator[str | int]:
    if isinstance(space, Parts):
        yield from space.keys or ()
        for part in space.parts:
            yield from _keys(part)


def _renamed(value: Any, rename: Callable[[Any], Any]) -> Any:
    """A space or its values with other keys, and with plain integers for JSON."""
    if isinstance(value, dict | gym.Dict):
        pairs = [(rename(key), _renamed(entry, rename)) for key, entry in value.items()]
        return dict(pairs) if isinstance(value, dict) else gym.Dict(pairs)
    if isinstance(value, tuple | gym.Tuple):
        parts = tuple(_renamed(entry, rename) for entry in value)
        return parts if isinstance(value, tuple) else gym.Tuple(parts)
    if isinstance(value, gym.MultiBinary):
        return gym.MultiBinary(np.array(value.n).tolist())
    return value


def _checked_metadata(file: Path) -> dict[str, Any]:
    """Minari finds missing spaces by making the env that the dataset names, which runs its code."""
    try:
        metadata = json.loads(file.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"Cannot read {file} as JSON: {error}") from None
    stated = metadata if isinstance(metadata, dict) else {}
    if missing := [key for key in REQUIRED if stated.get(key) is None]:
        raise UsageError(f"{file} must state the dataset's {', '.join(missing)}.")
    return stated
