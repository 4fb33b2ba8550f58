"""Random streams. Every key is a function of (seed, stream, counter) and of nothing else.

No generator is carried from step to step, so evaluating, logging or saving more often cannot
change a result, and a resumed run needs only its step count.
"""

from __future__ import annotations

import enum
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from jax.typing import ArrayLike

    from rlrun.core.clock import Step
    from rlrun.core.types import Key


class Stream(enum.IntEnum):
    """Each seed's results depend on these numbers: add new ones, but never change them."""

    MODEL = 0
    FIRST_RESET = 1
    ACT = 2
    ENV = 3
    UPDATE = 4
    EVAL_ENV = 5
    EVAL_ACT = 6
    LOADED_AGENT = 7
    SEARCH = 8
    RECORD = 9

    def key(self, seed: ArrayLike, step: Step | None = None) -> Key:
        return key_of(int(self), seed, step)

    def host_seed(self, seed: int, *counters: int) -> int:
        """A seed for a generator outside JAX, such as that of one episode of a Gymnasium env."""
        sequence = np.random.SeedSequence(seed, spawn_key=(int(self), *counters))
        # 31 bits, because envs hand their seed on to libraries that take a signed 32-bit integer.
        return int(sequence.generate_state(1)[0] >> 1)


def key_of(stream: ArrayLike, seed: ArrayLike, step: Step | None) -> Key:
    """`Stream.key`, in a form that can be mapped over streams."""
    import jax  # Env workers use this module without JAX.

    key = jax.random.fold_in(jax.random.key(seed, impl="threefry2x32"), stream)
    if step is None:
        return key
    return jax.random.fold_in(jax.random.fold_in(key, step.high), step.low)
