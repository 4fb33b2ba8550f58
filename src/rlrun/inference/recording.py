"""Running a saved agent step by step in a Gymnasium env, to record datasets and videos."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlrun.core.clock import Step
from rlrun.envs.datasets.recording import Recording, stack
from rlrun.envs.python.sync import SyncVectorEnv
from rlrun.inference.loading import LoadedRun
from rlrun.loops.evaluation import EvalPolicy, EvalSettings, OnStep, eval_episode, play_python_envs


def play_episode(run: LoadedRun, envs: SyncVectorEnv, number: int, on_step: OnStep) -> int:
    """Play the evaluation's episode of this number in a single env. Returns the episode's seed."""
    config = run.setup.config
    # A large episode count, so that this episode is never ignored as padding.
    settings = EvalSettings(2**31, config.eval.max_steps, config.eval.deterministic)
    seed, step = np.uint32(config.seed), Step.at(run.step)
    episode = eval_episode(config.seed, run.step, number)
    play_python_envs(
        EvalPolicy(settings, run.setup.agent, run.actor, seed, step), envs, [episode], on_step
    )
    return episode.seed


def record_episode(run: LoadedRun, envs: SyncVectorEnv, number: int) -> Recording:
    adapter, spaces = envs.adapters[0], envs.spaces
    observations, masks, steps = [], [], []

    def record(actions: NDArray[Any] | None) -> None:
        observations.append(spaces.as_declared(adapter.observation))
        if spaces.masked:
            mask = adapter.record["obs" if actions is None else "next_obs"]["mask"]
            masks.append(mask[spaces.choices].astype(np.int8))
        if actions is not None:
            action = spaces.action.decode(actions[0])
            steps.append((action, *adapter.record[["reward", "terminated", "truncated"]].item()))

    seed = play_episode(run, envs, number, record)
    actions, rewards, terminations, truncations = stack(steps)
    truncations[-1] |= not terminations[-1]  # Where eval.max_steps cut it.
    return Recording(
        observations=stack(observations),
        actions=actions,
        rewards=rewards,
        terminations=terminations,
        truncations=truncations,
        masks=stack(masks) if masks else None,
        seed=seed,
    )
