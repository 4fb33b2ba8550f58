"""An agent's memory, from its model, its learner and its buffer."""

import math
from typing import Any

import jax

from rlrun.addons.recurrence import Recurrence
from rlrun.buffers.ring import BURN_IN, SEQUENCE_LENGTH
from rlrun.config.schema import Config
from rlrun.core.component import with_array_leaves
from rlrun.core.errors import UsageError, user_code
from rlrun.core.types import PyTree
from rlrun.networks.recurrent import has_memory
from rlrun.protocols import HasBurnIn, HasSequenceLength, Learner, Recurrent
from rlrun.spaces.signature import Spaces
from rlrun.system.cache import cached_shapes


def build_recurrence(
    config: Config, spaces: Spaces, model: Any, learner: Learner, buffer: Any
) -> Recurrence | None:
    if not has_memory(model):
        return None
    if not isinstance(learner, Recurrent):
        raise UsageError(
            f"model.memory needs a learner that learns on sequences, and "
            f"learner={config.learner['name']} has no network_params. See rlrun.parts.Recurrent."
        )
    with user_code("Setting up the agent"):
        names = tuple(cached_shapes(_network_params, with_array_leaves(learner)))
    length = buffer.sequence_length if isinstance(buffer, HasSequenceLength) else SEQUENCE_LENGTH
    if "rollout" in learner.reads:
        return Recurrence(model, spaces, names, length, burn_in=None)
    burn_in = buffer.burn_in if isinstance(buffer, HasBurnIn) else BURN_IN
    recurrence = Recurrence(model, spaces, names, length or SEQUENCE_LENGTH, burn_in)
    window = recurrence.window(learner.window)
    if window * config.env.num_envs > config.buffer.get("capacity", math.inf):
        raise UsageError(
            f"A sequence with its burn-in takes {window:,} steps of one env, so buffer.capacity "
            f"must be at least {window * config.env.num_envs:,}."
        )
    return recurrence


def _network_params(learner: Any) -> PyTree:
    return learner.network_params(learner.init(jax.random.key(0)))
