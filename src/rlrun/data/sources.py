"""What `expert.data_path` names: a table or a Minari dataset."""

import logging
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import structs

from rlrun.core import trees
from rlrun.core.errors import UsageError
from rlrun.core.types import Transition
from rlrun.data import minari, table
from rlrun.data.cells import SUFFIXES
from rlrun.data.recording import Recording
from rlrun.spaces.kinds import Box
from rlrun.spaces.matching import require_fit
from rlrun.spaces.precision import erased_changes
from rlrun.spaces.sets import TooManyRows
from rlrun.spaces.signature import Spaces

log = logging.getLogger(__name__)


def is_table(location: str) -> bool:
    return Path(location).suffix.lower() in SUFFIXES


def spaces_of(location: str, columns: Mapping[str, Any]) -> Spaces:
    if is_table(location):
        return table.table_spaces(Path(location).expanduser(), columns)
    spaces, episodes = minari.read_dataset(location, None)
    first = next(episodes, None)
    has_masks = first and (
        first.masks is not None or spaces.mask_within(first.observations) is not None
    )
    return spaces.with_action(spaces.action, masked=bool(has_masks and spaces.discrete_dims))


def read_steps(
    location: str,
    columns: Mapping[str, Any],
    spaces: Spaces,
    for_cloning: bool,
    whole_episodes: bool = False,
) -> Transition:
    if spaces.duration and (for_cloning or whole_episodes):  # Nothing is discounted.
        untimed = structs.replace(spaces, duration=None)
        steps = read_steps(location, columns, untimed, for_cloning, whole_episodes)
        return steps._replace(duration=np.ones_like(steps.reward))
    if is_table(location):
        path = Path(location).expanduser()
        return table.read_table(path, columns, spaces, for_cloning, whole_episodes)
    data_spaces, episodes = minari.read_dataset(location, spaces)
    try:
        require_fit(data_spaces.unshaped(), spaces.unshaped(), "dataset", any_key_order=True)
    except UsageError as error:
        raise UsageError(
            f"{error}\nName the dataset's env, or train offline with env=none."
        ) from None
    recorded = list(episodes)
    steps = joined(recorded, spaces)
    _note_lost_precision(location, spaces, [each.observations for each in recorded])
    return steps


def _note_lost_precision(location: str, spaces: Spaces, observations: list[Any]) -> None:
    for leaf in spaces.leaves:
        arrays = [np.asarray(leaf.pick(each)) for each in observations]
        if isinstance(leaf.space, Box) and not np.can_cast(arrays[0].dtype, np.float32):
            values = np.concatenate([array[:-1] for array in arrays])
            steps = erased_changes(values).ravel()
            if steps.any():
                log.warning(
                    f"In entry {steps.argmax()} of the observation{leaf.name} of {location}, "
                    f"float32 erases changes below about {steps.max():.2g}, also with "
                    "env.normalize_obs. Subtract its usual value in the data."
                )


def joined(episodes: Iterable[Recording], spaces: Spaces) -> Transition:
    steps = []
    for number, episode in enumerate(episodes):
        try:
            steps += [episode.transitions(spaces)] if len(episode.rewards) else []
        except TooManyRows:
            raise
        except UsageError as error:
            raise UsageError(f"Episode {number} of the expert's data is refused. {error}") from None
    if not steps:
        raise UsageError("The expert's data holds no steps.")
    return trees.each(lambda *parts: np.concatenate(parts), *steps)
