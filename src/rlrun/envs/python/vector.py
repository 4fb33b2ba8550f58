"""What the Python loop needs of a vector env, whichever `env.manager` steps it."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from rlrun.core.info import Totals
from rlrun.core.streams import Stream
from rlrun.spaces.signature import Spaces
from rlrun.system.isolation import Isolation

Records = NDArray[np.void]


class Episode(NamedTuple):
    """Identifies an episode. Each has its own seed, so that it can be replayed from its start."""

    run_seed: int
    stream: Stream
    series: int
    number: int

    @property
    def seed(self) -> int:
        return self.stream.host_seed(self.run_seed, self.series, self.number)


class Start(NamedTuple):
    episode: Episode
    replay: NDArray[Any] | None = None
    """Actions to replay right after the reset."""
    autoreset: bool = True
    """Whether the next episode of the series follows. If not, the env stops after this one."""
    step: int | None = None
    """The run's step when the episode began, for a curriculum. None outside training."""
    stride: int = 0
    """How many steps of the run pass with each step of this env."""

    @property
    def has_replay(self) -> bool:
        return self.replay is not None and len(self.replay) > 0

    def after(self, length: int, episodes: int = 1) -> "Start":
        """A later start of the series, once so many episodes have taken `length` steps."""
        step = None if self.step is None else self.step + length * self.stride
        episode = self.episode._replace(number=self.episode.number + episodes)
        return Start(episode, step=step, stride=self.stride)


def no_op() -> None:
    pass


class VectorEnv(Protocol):
    spaces: Spaces
    records: Records
    ended_info: list[Totals]
    """The info of each episode that the last step ended, if it gave any."""
    lost: set[int]
    """The envs whose episode a crash has cut since the last `start`."""
    isolation: Isolation
    """What its envs run within, if they run in this process."""
    steps_in_background: ClassVar[bool]
    """Whether the envs step outside this thread."""

    def start(self, starts: Mapping[int, Start]) -> Records:
        """Begin an episode in each given env.

        After a replay, a record's reward is the sum so far, and its flags say if the episode ended.
        """

    def step(self, actions: NDArray[Any], while_waiting: Callable[[], None] = no_op) -> Records:
        """Step every env, and call `while_waiting` while they step.

        The next call overwrites the records.
        """

    def episode_info(self) -> list[Totals]:
        """The info of each env's episode so far, or of its last one if it has stopped."""

    def close(self) -> None: ...


def record_type(spaces: Spaces) -> np.dtype[np.void]:
    """One env's last step: its outcome, and the observation to act on. Fit for shared memory."""
    fields = [(f"value{leaf.name}", leaf.space.blank()) for leaf in spaces.leaves]
    fields += [("mask", spaces.choices)] if spaces.masked else []
    fields += [("player", np.zeros((), np.int32))] if spaces.players else []
    obs = np.dtype([(name, array.dtype, array.shape) for name, array in fields], align=True)
    flags = [("reward", np.float32), ("terminated", bool), ("truncated", bool)]
    agents = len(spaces.agents) or spaces.players
    optional = (
        (agents, ("agents", np.float32, (3, agents))),
        (spaces.costs, ("costs", np.float32, (len(spaces.costs),))),
        (spaces.duration, ("duration", np.float32)),
        (spaces.has_reset_steps, ("is_reset", bool)),
    )
    more = [field for is_wanted, field in optional if is_wanted]
    return np.dtype([("obs", obs), ("next_obs", obs), *more, *flags], align=True)
