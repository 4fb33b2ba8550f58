"""`env.manager=envpool`: EnvPool's C++ versions of standard envs, stepped by threads."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from rlrun.core.errors import UsageError, unknown_name, user_code
from rlrun.core.info import EpisodeInfo, Totals
from rlrun.envs.python.spaces import read_action_space, read_obs_space
from rlrun.envs.python.vector import Records, Start, no_op, record_type
from rlrun.spaces.signature import Spaces
from rlrun.system.importing import import_module, require_extra
from rlrun.system.isolation import Isolation

RESEED = "rlrun.envs.python.atari:ReseedWithoutReload"
ATARI_WRAPPERS = ["AtariPreprocessing", {"_target_": "FrameStackObservation", "stack_size": 4}]
POOL_KEYS = ("env_id", "elapsed_step")
"""What the pool itself adds to every env's info."""


@dataclasses.dataclass(frozen=True)
class EnvPoolFactory:
    id: str
    kwargs: Mapping[str, Any]
    refusals: tuple[str, ...] = ()

    @staticmethod
    def of(
        env_id: str, kwargs: Mapping[str, Any], wrappers: tuple[Any, ...], fire_on_reset: bool
    ) -> "EnvPoolFactory":
        require_extra("envpool", "env.manager=envpool")
        refusals = []
        if "ALE/" in env_id:
            # EnvPool has the usual Atari preprocessing built in, in place of the wrappers.
            is_usual = [each for each in wrappers if each != RESEED] == ATARI_WRAPPERS
            if not is_usual or kwargs.get("frameskip") != 1:
                refusals.append(
                    "env.manager=envpool has the wrappers and the frameskip of env=atari built in, "
                    "and would drop any others. Use env.manager=subprocess."
                )
            env_id, wrappers = env_id.partition("ALE/")[2], ()
            kwargs = {name: value for name, value in kwargs.items() if name != "frameskip"}
            kwargs = {"use_fire_reset": fire_on_reset} | kwargs
        if wrappers:
            raise UsageError("env.manager=envpool cannot apply env.wrappers. Use subprocess.")
        if env_id not in (known := import_module("envpool").list_all_envs()):
            raise unknown_name("EnvPool env", env_id, known)
        return EnvPoolFactory(env_id, kwargs, tuple(refusals))

    def spaces(self) -> Spaces:
        envpool = import_module("envpool")
        valid = envpool.make_spec(self.id).config._fields
        for name in self.kwargs:
            if name not in valid:
                raise unknown_name("argument in env.kwargs", name, valid)
        spec = envpool.make_spec(self.id, **self.kwargs)
        is_stack = getattr(spec.config, "gray_scale", False) and "stack_num" in valid
        obs = read_obs_space(
            spec.gymnasium_observation_space, spec.config.stack_num if is_stack else 1
        )
        return Spaces(obs, read_action_space(spec.gymnasium_action_space))


class EnvPool:
    """EnvPool takes one seed for all its episodes, so it cannot replay one of them."""

    steps_in_background: ClassVar[bool] = True

    def __init__(self, factory: EnvPoolFactory, spaces: Spaces, envs: int, threads: int) -> None:
        self.factory, self.spaces, self.threads = factory, spaces, threads
        self.records = np.zeros(envs, record_type(spaces))
        self.envs: Any = None
        self.ended_info, self.lost, self.isolation = list[Totals](), set[int](), Isolation()

    def start(self, starts: Mapping[int, Start]) -> Records:
        self.close()
        seeds = [
            starts.get(env, next(iter(starts.values()))).episode.seed
            for env in range(len(self.records))
        ]
        with user_code("EnvPool"):
            self.envs = import_module("envpool").make_gymnasium(
                self.factory.id,
                num_envs=len(seeds),
                num_threads=self.threads,
                seed=seeds,
                **self.factory.kwargs,
            )
            self._write("obs", *self.envs.reset())
        self.autoreset = next(iter(starts.values())).autoreset
        self.infos, self.stopped = [EpisodeInfo() for _ in seeds], set[int]()
        self.records["reward"], self.records["terminated"] = 0, False
        # Every env was reseeded, so if any had actions to replay, all count as not restored.
        self.records["truncated"] = any(start.has_replay for start in starts.values())
        return self.records

    def step(self, actions: NDArray[Any], while_waiting: Callable[[], None] = no_op) -> Records:
        with user_code("EnvPool"):
            self.envs.send(self.spaces.action.decode(actions))
        while_waiting()
        with user_code("EnvPool"):
            observation, *scalars, info = self.envs.recv()
            self._write("next_obs", observation, info)
            for field, values in zip(("reward", "terminated", "truncated"), scalars, strict=True):
                self.records[field][info["env_id"]] = values
            for column, key in enumerate(self.spaces.costs):
                self.records["costs"][info["env_id"], column] = info[key].ravel()
            self.records["obs"] = self.records["next_obs"]
            # Reset now, or EnvPool would spend the next step on the reset.
            ended = np.flatnonzero(self.records["terminated"] | self.records["truncated"])
            self._add_info(info, ended.tolist())
            if len(ended):
                self._write("obs", *self.envs.reset(ended.astype(np.int32)))
        return self.records

    def episode_info(self) -> list[Totals]:
        return [info.totals() for info in self.infos]

    def close(self) -> None:
        self.envs = None  # Its threads end with the last reference.

    def _add_info(self, info: dict[str, Any], ended: list[int]) -> None:
        numbers = {
            key: values.ravel().tolist()
            for key, values in info.items()
            if key not in POOL_KEYS and getattr(values, "size", None) == len(info["env_id"])
        }
        for row, env in enumerate(info["env_id"].tolist() if numbers else ()):
            if env not in self.stopped:
                self.infos[env].add({key: values[row] for key, values in numbers.items()})
        self.ended_info = [totals for env in ended if (totals := self.infos[env].totals())]
        for env in ended:
            if self.autoreset:
                self.infos[env] = EpisodeInfo()
            else:
                self.stopped.add(env)

    def _write(self, field: str, observation: Any, info: dict[str, Any]) -> None:
        for leaf in self.spaces.leaves:
            value = leaf.space.encode(leaf.pick(observation))
            self.records[field][f"value{leaf.name}"][info["env_id"]] = value
