"""A dense layer's product, with a gradient that is fast on a CPU.

The gradient of the weights is `inputs.T @ slopes`. XLA folds that transpose into the product, which
then runs on a slow kernel. Carrying it out first leaves a plain product, which has a fast one.
"""

from typing import Any

import jax
from jax import Array
from jax.lax import optimization_barrier as carried_out
from jaxtyping import Float

Inputs = Float[Array, "*batch input"]
Kernel = Float[Array, "input output"]
Outputs = Float[Array, "*batch output"]


def dense(inputs: Inputs, kernel: Kernel, *_: Any, **__: Any) -> Outputs:
    """`inputs @ kernel`. Stands in for `lax.dot_general` in a Flax layer."""
    outputs: Array = _product(inputs.reshape(-1, len(kernel)), kernel)
    return outputs.reshape(*inputs.shape[:-1], kernel.shape[1])


@jax.custom_jvp
def _product(inputs: Inputs, kernel: Kernel) -> Outputs:
    return inputs @ kernel


@_product.defjvp
def _change(values: tuple[Inputs, Kernel], changes: tuple[Inputs, Kernel]) -> tuple[Array, Array]:
    inputs, kernel = values
    by_kernel = jax.lax.platform_dependent(
        inputs, changes[1], cpu=_with_fewest_moves, default=jax.numpy.matmul
    )
    return inputs @ kernel, changes[0] @ kernel + by_kernel


def _with_fewest_moves(inputs: Inputs, kernel: Kernel) -> Outputs:
    """`inputs @ kernel`, put so that its gradient has the fewest numbers to transpose."""
    if inputs.size <= kernel.size + len(inputs) * kernel.shape[1]:
        return jax.numpy.einsum("ib,io->bo", carried_out(inputs.T), kernel)
    outputs: Array = carried_out(jax.numpy.einsum("oi,bi->ob", carried_out(kernel.T), inputs))
    return outputs.T
