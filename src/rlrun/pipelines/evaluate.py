"""`rlrun eval`: play a checkpoint's agent."""

import dataclasses
import logging
from contextlib import closing

import jax
import jax.numpy as jnp
import numpy as np

from rlrun.core.types import Obs
from rlrun.envs.compiled import CompiledEnv
from rlrun.loops.lanes import Lanes
from rlrun.loops.reports import raise_fault
from rlrun.pipelines import runtime
from rlrun.pipelines.driver import open_evaluator
from rlrun.pipelines.player import Player
from rlrun.pipelines.tracker import cut_notice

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


def evaluate(player: Player) -> Evaluation:
    """With no overrides this plays the same episodes as training's evaluation at that step."""
    setup, actor, step = player
    devices = runtime.devices(setup.config.device)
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


def draw_policy(player: Player) -> str | None:
    """The greedy policy as text, for an env that can lay it out, as the maze can."""
    setup, actor, _ = player
    if not (isinstance(setup.env, CompiledEnv) and hasattr(setup.env.env, "draw_policy")):
        return None
    spaces = setup.agent.spaces
    every_state = Obs(jnp.arange(spaces.obs.sizes[0])[:, None])  # type: ignore[union-attr]
    return str(
        setup.env.env.draw_policy(
            spaces.action.decode(np.asarray(setup.agent.predict(actor, every_state)))
        )
    )
