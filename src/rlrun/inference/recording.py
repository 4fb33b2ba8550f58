"""Running a policy step by step in a Gymnasium env, to record datasets and videos."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from rlrun.core.info import numbers_in
from rlrun.core.streams import Stream
from rlrun.data.recording import Recording, stack
from rlrun.envs.python.sync import SyncVectorEnv
from rlrun.envs.python.vector import Episode
from rlrun.inference.function_policy import FunctionRun
from rlrun.inference.loading import LoadedRun
from rlrun.loops.evaluation import (
    EpisodeStats,
    OnStep,
    Series,
    eval_episode,
    play_python_envs,
)
from rlrun.spaces.entities import making_room
from rlrun.spaces.signature import Spaces

Run = LoadedRun | FunctionRun


T = TypeVar("T")


def with_room_for(run: Run, work: Callable[[Any], T]) -> T:
    """`work(run)`, done again with larger sets for as long as they do not fit."""

    def attempt(spaces: Spaces) -> T:
        if isinstance(run, FunctionRun):
            return work(run._replace(spaces=spaces))
        agent = dataclasses.replace(run.setup.agent, spaces=spaces)
        return work(run._replace(setup=dataclasses.replace(run.setup, agent=agent)))

    return making_room(run.spaces, attempt)


def play_episode(run: Run, envs: SyncVectorEnv, number: int, on_step: OnStep) -> EpisodeStats:
    """Play the evaluation's episode of this number in a single env."""
    return _play(run, envs, eval_episode(run.config.seed, Series.REPORT, number), on_step)


def _play(run: Run, envs: SyncVectorEnv, episode: Episode, on_step: OnStep) -> EpisodeStats:
    act = run.policy(envs, episode)
    return play_python_envs(act, envs, [episode], run.config.eval.max_steps, on_step)


def record_episode(run: Run, envs: SyncVectorEnv, number: int) -> Recording:
    """No evaluation has this episode, so an imitator is not scored on what it was shown."""
    return record(run, envs, Episode(run.config.seed, Stream.RECORD, 0, number))[0]


def record(run: Run, envs: SyncVectorEnv, episode: Episode) -> tuple[Recording, EpisodeStats]:
    adapter, spaces = envs.adapters[0], envs.spaces
    observations, masks, steps, agents, infos = [], [], [], [], []

    def on_step(actions: NDArray[Any] | None) -> None:
        observations.append(spaces.as_declared(adapter.observation))
        if spaces.masked:
            mask = adapter.record["obs" if actions is None else "next_obs"]["mask"]
            masks.append(mask[spaces.choices][: spaces.mask_size].astype(np.int8))
        if actions is not None:
            action = spaces.action.decode(actions[0])
            steps.append((action, *adapter.record[["reward", "terminated", "truncated"]].item()))
            infos.append(dict(numbers_in(adapter.info)))
            if spaces.agents:
                agents.append(adapter.record["agents"].copy())

    stats = _play(run, envs, episode, on_step)
    actions, rewards, terminations, truncations = stack(steps)
    truncations[-1] |= not terminations[-1]  # Where eval.max_steps cut it.
    recording = Recording(
        observations=stack(observations),
        actions=actions,
        rewards=rewards,
        terminations=terminations,
        truncations=truncations,
        masks=stack(masks) if masks else None,
        seed=episode.seed,
        agents=stack(agents) if agents else None,
        infos=infos,
    )
    return recording, stats
