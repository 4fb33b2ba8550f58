"""Running a policy step by step in a Gymnasium env, to record datasets and videos."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlrun.core.streams import Stream
from rlrun.data.recording import Recording, stack
from rlrun.envs.python.sync import SyncVectorEnv
from rlrun.envs.python.vector import Episode
from rlrun.inference.function_policy import FunctionRun
from rlrun.inference.loading import LoadedRun
from rlrun.loops.evaluation import (
    EpisodeStats,
    EvalSettings,
    OnStep,
    eval_episode,
    play_python_envs,
)

Run = LoadedRun | FunctionRun


def play_episode(run: Run, envs: SyncVectorEnv, number: int, on_step: OnStep) -> EpisodeStats:
    """Play the evaluation's episode of this number in a single env."""
    return _play(run, envs, eval_episode(run.config.seed, 0, number), on_step)


def _play(run: Run, envs: SyncVectorEnv, episode: Episode, on_step: OnStep) -> EpisodeStats:
    # A large episode count, so that this episode is never ignored as padding.
    settings = EvalSettings(2**31, run.config.eval.max_steps, run.config.eval.deterministic)
    return play_python_envs(settings, run.policy(envs, episode), envs, [episode], on_step)


def record_episode(run: Run, envs: SyncVectorEnv, number: int) -> Recording:
    """No evaluation has this episode, so an imitator is not scored on what it was shown."""
    episode = Episode(run.config.seed, Stream.RECORD, 0, number)
    adapter, spaces = envs.adapters[0], envs.spaces
    observations, masks, steps, agents = [], [], [], []

    def record(actions: NDArray[Any] | None) -> None:
        observations.append(spaces.as_declared(adapter.observation))
        if spaces.masked:
            mask = adapter.record["obs" if actions is None else "next_obs"]["mask"]
            masks.append(
                mask[spaces.choices][: sum(spaces.unshaped().action.sizes)].astype(np.int8)
            )
        if actions is not None:
            action = spaces.action.decode(actions[0])
            steps.append((action, *adapter.record[["reward", "terminated", "truncated"]].item()))
            if spaces.agents:
                agents.append(adapter.record["agents"].copy())

    _play(run, envs, episode, record)
    actions, rewards, terminations, truncations = stack(steps)
    truncations[-1] |= not terminations[-1]  # Where eval.max_steps cut it.
    return Recording(
        observations=stack(observations),
        actions=actions,
        rewards=rewards,
        terminations=terminations,
        truncations=truncations,
        masks=stack(masks) if masks else None,
        seed=episode.seed,
        agents=stack(agents) if agents else None,
    )
