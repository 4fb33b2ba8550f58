"""`rlrun eval`: play a checkpoint's agent."""

import dataclasses
import logging
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from rlrun.agent import Actor
from rlrun.config import overrides, yaml_files
from rlrun.config.build import Builder, Setup, require_same_spaces
from rlrun.config.compose import amend
from rlrun.config.validate import eval_env
from rlrun.core.child import usable_cores
from rlrun.core.errors import UsageError
from rlrun.loops.lanes import Lanes
from rlrun.loops.reports import raise_fault
from rlrun.pipelines import runtime
from rlrun.pipelines.driver import open_evaluator
from rlrun.pipelines.tracker import cut_notice
from rlrun.pipelines.trained import open_checkpoint, restore_actor

log = logging.getLogger(__name__)


class Player(NamedTuple):
    """A stored agent, and the env that it is to play."""

    setup: Setup
    actor: Actor
    step: int
    devices: list[Any]


@dataclasses.dataclass(frozen=True)
class Evaluation:
    mean: float
    std: float
    returns: list[float]
    lengths: list[int]
    cut: int
    """How many episodes `eval.max_steps` ended."""
    step: int


def open_player(
    path: Path, checkpoint: str, texts: Sequence[str], config_dirs: Sequence[Path] = ()
) -> Player:
    runtime.prepare()
    saved = open_checkpoint(path, checkpoint)
    job = {
        _for_evaluation(key): value
        for key, value in overrides.single_job(overrides.parse(texts)).items()
    }
    # Where a run was trained says nothing about where it can be played.
    config = amend(
        yaml_files.escape(saved.header.config), {"device": "auto"} | job, tuple(config_dirs)
    )
    for key in job:
        if key.partition(".")[0] not in ("eval", "seed", "device", "threads"):
            raise UsageError(
                f"{key} belongs to training. An evaluation takes env, eval, seed and device."
            )
    env = Builder(usable_cores()).env(eval_env(config))
    require_same_spaces(saved.header.spaces, env.spaces)
    agent, actor = restore_actor(saved)
    setup = Setup(config, agent, env, env)
    return Player(
        setup,
        actor,
        saved.header.step,
        runtime.start(config.device, runtime.threads_for(setup, usable_cores())),
    )


def evaluate(player: Player) -> Evaluation:
    """With no overrides this plays the same episodes as training's evaluation at that step."""
    setup, actor, step, devices = player
    with (
        jax.default_device(devices[0]),
        closing(open_evaluator([setup], Lanes.on(1, devices), lambda: None)) as play,
    ):
        (tally,) = play([actor], step)
    raise_fault(tally.faults, setup.agent.spaces.action_dims, "in the evaluation")
    if cut := int(tally.running.sum()):
        log.warning(cut_notice(cut, setup.config.eval.max_steps))
    returns = np.asarray(tally.returns, float)
    return Evaluation(
        returns.mean().item(),
        returns.std().item(),
        returns.tolist(),
        tally.lengths.tolist(),
        cut,
        step,
    )


def _for_evaluation(key: str) -> str:
    key = "env.name" if key == "env" else key
    if key == "env.num_envs":
        return "eval.num_envs"
    return f"eval.{key}" if key.startswith("env.") else key
