"""Training on one `VectorEnv` of the user's, whose single call steps all the envs."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from rlrun.core.errors import UsageError, user_code
from rlrun.core.info import Totals
from rlrun.envs.python.adapter import EnvAdapter
from rlrun.envs.python.factory import EnvFactory
from rlrun.envs.python.sub_envs import FirstSubEnv
from rlrun.envs.python.vector import Records, Start, no_op, record_type
from rlrun.spaces.signature import Spaces
from rlrun.system.isolation import Isolation, keeping_signal_handlers


class UserVectorEnv:
    """It takes one seed for all its episodes, so it cannot replay one of them."""

    steps_in_background: ClassVar[bool] = False

    def __init__(self, factory: EnvFactory, spaces: Spaces, envs: int) -> None:
        self.spaces, self.records = spaces, np.zeros(envs, record_type(spaces))
        self.ended_info, self.lost = list[Totals](), set[int]()
        self.isolation = Isolation(factory.modules)
        with self.isolation:
            self.env = factory.with_sub_envs(envs).make()
        assert isinstance(self.env.unwrapped, FirstSubEnv)
        self.sub_envs = self.env.unwrapped.sub_envs
        if self.sub_envs.count != envs:
            self.close()
            raise UsageError(f"The VectorEnv has {self.sub_envs.count} envs, and not {envs}.")
        self.rows = [_Row() for _ in range(envs)]
        self.adapters = [
            EnvAdapter(row, index, spaces, self.records[index, ...])
            for index, row in enumerate(self.rows)
        ]

    def start(self, starts: Mapping[int, Start]) -> Records:
        first = next(iter(starts.values()))
        self.each_episode = Start(first.episode, autoreset=False)
        with self.isolation, keeping_signal_handlers(), user_code("The VectorEnv, in reset,"):
            shown = self.sub_envs.reset(first.episode.seed)
        for row, adapter, own in zip(self.rows, self.adapters, shown, strict=True):
            row.result = own
            adapter.start(self.each_episode)
        # Every env was reseeded, so if any had actions to replay, all count as not restored.
        self.records["truncated"] = any(s.has_replay for s in starts.values())
        return self.records

    def step(self, actions: NDArray[Any], while_waiting: Callable[[], None] = no_op) -> Records:
        while_waiting()
        with self.isolation, user_code("The VectorEnv, in step,"):
            steps = self.sub_envs.step(self.spaces.action.decode(actions))
        self.ended_info = []
        for row, adapter, step in zip(self.rows, self.adapters, steps, strict=True):
            row.result = step
            if step is None:
                adapter.write_scalars(0, False, True)
            elif (totals := adapter.step(None)) is not None:
                adapter.obs_bytes[:] = adapter.next_bytes
                self.ended_info += [totals] if totals else []
        for index, first in self.sub_envs.firsts.items():
            self.rows[index].result = first
            self.adapters[index].reset(self.each_episode)
        if self.spaces.has_reset_steps:
            self.records["is_reset"] = [step is None for step in steps]
        return self.records

    def episode_info(self) -> list[Totals]:
        return [adapter.episode_info.totals() for adapter in self.adapters]

    def close(self) -> None:
        with contextlib.suppress(Exception), self.isolation:
            self.env.close()


class _Row(gym.Env[Any, Any]):
    """Hands an adapter the result that its sub-env has already had."""

    result: Any = None

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        return self.result

    def step(self, action: Any) -> Any:
        return self.result
