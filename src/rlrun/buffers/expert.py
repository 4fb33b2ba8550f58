"""Buffers that draw on an expert's transitions.

Those never change, so they are a field of the buffer and not a part of its state.
"""

from typing import Annotated, Any, ClassVar

import jax
import jax.numpy as jnp
from msgspec import Meta

from rlrun.buffers.ring import Ring
from rlrun.buffers.uniform import SequenceReplay, UniformReplay
from rlrun.core import trees
from rlrun.core.clock import Step
from rlrun.core.component import component
from rlrun.core.fields import TRACED, Count
from rlrun.core.types import Batch, Key, Transition
from rlrun.protocols import DataKind

Demonstrations = Annotated[Any, TRACED]
"""A full `Ring` of one env, given by the pipeline that trains."""


@component
class ExpertOnly(SequenceReplay):
    """Samples the expert's transitions only, for cloning and offline learning.

    Attributes:
        batch_size: The windows in one batch. With `model.memory`, each is a sequence.
        expert: The expert's transitions, which the run fills in.
    """

    gives: ClassVar[DataKind] = "expert"

    batch_size: Count = 64
    expert: Demonstrations = None

    def init(self, example: Transition) -> Ring:
        return Ring.empty(example, 1)  # The agent's own steps are never read.

    def sample(self, state: Ring, window: int, key: Key, step: Step) -> Batch:
        expert: Ring = self.expert
        return expert.draw(self.batch_size, window, key)


@component
class Mixture(UniformReplay):
    """SQIL's replay (Reddy et al. 2020): half expert data with reward 1, half its own with 0.

    It also has the fields of `UniformReplay`.

    Attributes:
        batch_size: The windows in one batch, both halves together.
        expert: The expert's transitions, which the run fills in.
    """

    gives: ClassVar[DataKind] = "mixture"

    batch_size: Annotated[int, Meta(ge=2, le=2**31 - 1)] = 64
    expert: Demonstrations = None

    def sample(self, state: Ring, window: int, key: Key, step: Step) -> Batch:
        def half(ring: Ring, count: int, reward: float, key: Key) -> Batch:
            batch = ring.draw(count, window, key)
            steps = batch.window._replace(reward=jnp.full_like(batch.window.reward, reward))
            if agents := steps.agents:
                agents = agents._replace(reward=jnp.full_like(agents.reward, reward))
            return batch._replace(window=steps._replace(agents=agents))

        expert_count, (expert_key, own_key) = self.batch_size // 2, jax.random.split(key)
        halves = (
            half(self.expert, expert_count, 1.0, expert_key),
            half(state, self.batch_size - expert_count, 0.0, own_key),
        )
        return trees.each(lambda *parts: jnp.concatenate(parts), *halves)
