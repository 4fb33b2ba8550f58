"""Control flow that does not stall an accelerator.

On a GPU, a conditional and each pass of a `while` loop copy their predicate to the host and wait
for it. A CPU has no such cost, and there these are JAX's own `cond` and `while_loop`.
"""

from collections.abc import Callable
from typing import TypeVar

import jax
from jax import Array

from rlrun.core import trees

T = TypeVar("T")

PASSES_PER_CHECK = 32


def cond(predicate: Array, if_true: Callable[[], T], if_false: Callable[[], T]) -> T:
    """`lax.cond` on a CPU. An accelerator computes both branches, and selects one."""
    true, false = jax.jit(if_true), jax.jit(if_false)  # Traced once, for both platforms.
    result: T = jax.lax.platform_dependent(
        cpu=lambda: jax.lax.cond(predicate, true, false),
        default=lambda: trees.select(predicate, true(), false()),
    )
    return result


def while_loop(keep_going: Callable[[T], Array], body: Callable[[T], T], start: T) -> T:
    """`lax.while_loop` on a CPU. An accelerator checks only once in `PASSES_PER_CHECK` passes."""
    once = jax.jit(body)

    def step_unless_done(_: Array, state: T) -> T:
        return trees.select(keep_going(state), once(state), state)

    def several(state: T) -> T:
        after: T = jax.lax.fori_loop(0, PASSES_PER_CHECK, step_unless_done, state)
        return after

    result: T = jax.lax.platform_dependent(
        cpu=lambda: jax.lax.while_loop(keep_going, once, start),
        default=lambda: jax.lax.while_loop(keep_going, several, start),
    )
    return result
