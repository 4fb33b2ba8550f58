"""`rlrun eval`: evaluate a checkpoint's agent."""

import dataclasses
import logging
from contextlib import closing

import jax
import numpy as np

from rlrun.inference.evaluation import cut_notice, open_evaluator
from rlrun.inference.loading import LoadedRun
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


def evaluate(run: LoadedRun) -> Evaluation:
    """With no overrides this plays the same episodes as training's evaluation at that step."""
    setup, devices = run.setup, runtime.devices(run.setup.config.device)
    with (
        jax.default_device(devices[0]),
        closing(open_evaluator([setup], devices, run.actor, lambda: None)) as evaluator,
    ):
        (stats,) = evaluator([run.actor], run.step)
    raise_fault(stats.faults, setup.agent.spaces.action_dims, "in the evaluation")
    if cut := int(stats.running.sum()):
        log.warning(cut_notice(cut, setup.config.eval.max_steps))
    returns = np.asarray(stats.returns, float)
    return Evaluation(
        mean=returns.mean().item(),
        std=returns.std().item(),
        returns=returns.tolist(),
        lengths=stats.lengths.tolist(),
        cut=cut,
        step=run.step,
    )
