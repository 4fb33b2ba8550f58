"""The global env step count, in a form that compiled code can use."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

_LOW_BITS = 8
_LOW_MASK = 2**_LOW_BITS - 1


class Step(NamedTuple):
    """A count of env steps, summed over all envs. Two 32-bit words keep it exact up to 2**40.

    Attributes:
        high: The count without its lowest 8 bits.
        low: Its lowest 8 bits.
        span: How many of the steps have passed since the previous call of the method that gets it.
    """

    high: Array
    low: Array
    span: Array

    @staticmethod
    def at(count: int, span: int = 0) -> "Step":
        """The `Step` for `count` env steps, of which the last `span` are new."""
        words = (count >> _LOW_BITS, count & _LOW_MASK, span)
        return Step._make(np.uint32(word) for word in words)

    def after(self, steps: ArrayLike) -> "Step":
        """The count `steps` later, with that as its span. Negative: earlier, with a span of 0."""
        low = jnp.asarray(self.low, jnp.int32) + steps
        words = (low >> _LOW_BITS, low & _LOW_MASK, jnp.maximum(steps, 0))
        carry, low, span = (word.astype(jnp.uint32) for word in words)
        return Step(self.high + carry, low, span)

    def as_float(self) -> Array:
        """The count as a float32, whose seven digits are enough for a schedule."""
        return jnp.asarray(self.high, jnp.float32) * (1 << _LOW_BITS) + self.low

    def as_uint32(self) -> Array:
        """The count's lowest 32 bits."""
        return jnp.asarray(self.high) << _LOW_BITS | self.low

    def reached(self, count: int) -> Array:
        """Whether at least `count` steps have been taken."""
        mark = Step.at(count)
        return (self.high > mark.high) | ((self.high == mark.high) & (self.low >= mark.low))

    def crossings(self, period: int) -> Array:
        """How many multiples of `period` lie within the last `span` steps."""
        remainder = ((self.high % period) << _LOW_BITS | self.low) % period
        return (self.span + (period - 1) - remainder) // period
