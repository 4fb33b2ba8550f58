"""Evaluating a setup's agent, during training or from a checkpoint."""

from collections.abc import Callable, Sequence
from typing import Any, cast

import jax.numpy as jnp
import numpy as np

from rlrun.actor import Deployed
from rlrun.assembly.build import Setup
from rlrun.core.clock import Step
from rlrun.core.errors import UsageError
from rlrun.core.types import Obs
from rlrun.envs.jax.vector import JaxVectorEnv
from rlrun.envs.python.manager import PythonEnv
from rlrun.inference.loading import LoadedRun
from rlrun.inference.matches import GameEvaluator
from rlrun.loops.evaluation import EvalPolicy, EvalSettings
from rlrun.loops.evaluators import Evaluator, JaxEvaluator, PythonEvaluator
from rlrun.loops.run_batch import RunBatch
from rlrun.spaces.kinds import Choices


def open_evaluator(
    setups: Sequence[Setup],
    devices: Sequence[Any],
    deployed: Deployed,
    heartbeat: Callable[[], None],
) -> Evaluator:
    """Of `deployed` only the shapes matter. A run is evaluated on one device, however it trains."""
    first, wanted = setups[0], setups[0].config.eval
    if first.agent.spaces.players:
        return GameEvaluator(setups, heartbeat)
    batch = RunBatch.on(len(setups), devices, deterministic=first.config.deterministic)
    settings = EvalSettings(wanted.episodes, wanted.max_steps, wanted.deterministic)
    if isinstance(first.eval_env, JaxVectorEnv) and wanted.episodes:
        runs = [setup.run_spec(setup.eval_env) for setup in setups]
        return JaxEvaluator(batch, runs, settings, deployed)
    policy = EvalPolicy(settings, first.agent, deployed, np.uint32(first.config.seed), Step.at(0))
    # It opens no env until it is called.
    return PythonEvaluator(
        batch, policy, cast(PythonEnv, first.eval_env), wanted.num_envs, heartbeat
    )


def cut_notice(episodes: int, max_steps: int) -> str:
    return (
        f"{episodes} of the evaluation's episodes did not end, and were "
        f"cut at eval.max_steps={max_steps}."
    )


def draw_policy(run: LoadedRun) -> str | None:
    """The greedy policy as text, for an env that can lay it out, as the maze can."""
    env, agent = run.setup.env, run.setup.agent
    if not (isinstance(env, JaxVectorEnv) and hasattr(env.env, "draw_policy")) or agent.recurrence:
        return None
    if not isinstance(agent.spaces.obs, Choices):
        raise UsageError("An env with draw_policy needs a Discrete observation space.")
    every_state = Obs(jnp.arange(agent.spaces.obs.sizes[0])[:, None])
    actions = np.asarray(agent.step(run.deployed, None, every_state)[0])
    return str(env.env.draw_policy(agent.spaces.action.decode(actions)))
