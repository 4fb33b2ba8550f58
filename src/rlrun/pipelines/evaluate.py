"""`rlrun eval`: evaluate a checkpoint's agent, or a function."""

import dataclasses
import logging
from contextlib import closing

import jax
import numpy as np

from rlrun.config.build_envs import gymnasium_factory
from rlrun.config.validate import eval_env
from rlrun.envs.python.sync import SyncVectorEnv
from rlrun.inference.evaluation import cut_notice, open_evaluator
from rlrun.inference.function_policy import FunctionRun
from rlrun.inference.loading import LoadedRun
from rlrun.inference.recording import Run, play_episode
from rlrun.loops.evaluation import EpisodeStats
from rlrun.loops.reports import raise_fault
from rlrun.system import runtime

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Evaluation:
    mean: float
    std: float
    returns: list[float]
    lengths: list[int]
    cut: int
    """How many episodes `eval.max_steps` ended."""
    step: int


def evaluate(run: Run) -> Evaluation:
    """With no overrides this plays the same episodes as training's evaluation at that step."""
    stats = _play_function(run) if isinstance(run, FunctionRun) else _play_agent(run)
    raise_fault(stats.faults, run.spaces.action_dims, "in the evaluation")
    if cut := int(stats.running.sum()):
        log.warning(cut_notice(cut, run.config.eval.max_steps))
    returns = np.asarray(stats.returns, float)
    return Evaluation(
        mean=returns.mean().item(),
        std=returns.std().item(),
        returns=returns.tolist(),
        lengths=stats.lengths.tolist(),
        cut=cut,
        step=run.step,
    )


def _play_agent(run: LoadedRun) -> EpisodeStats:
    devices = runtime.devices(run.config.device)
    with (
        jax.default_device(devices[0]),
        closing(open_evaluator([run.setup], devices, run.actor, lambda: None)) as evaluator,
    ):
        return evaluator([run.actor], run.step)[0]


def _play_function(run: FunctionRun) -> EpisodeStats:
    env, episodes = eval_env(run.config), run.config.eval.episodes
    factory = gymnasium_factory(env, prefer_gymnasium=env.manager != "jax")
    with closing(SyncVectorEnv(factory, run.spaces, range(1))) as envs:
        played = [play_episode(run, envs, number, lambda _: None) for number in range(episodes)]
    return EpisodeStats.join(played, episodes)
