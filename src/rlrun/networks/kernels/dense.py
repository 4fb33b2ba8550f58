"""A dense layer's product, with a gradient that is fast on a CPU.

The gradient of the weights is `inputs.T @ output_grads`. XLA fuses that transpose into the product,
which then runs on a slow kernel. Behind an optimisation barrier the transpose is computed first,
which leaves a plain product with a fast kernel.
"""

from typing import Any

import jax
from jax import Array
from jax.lax import optimization_barrier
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
def _product_jvp(
    primals: tuple[Inputs, Kernel], tangents: tuple[Inputs, Kernel]
) -> tuple[Array, Array]:
    inputs, kernel = primals
    kernel_term = jax.lax.platform_dependent(
        inputs, tangents[1], cpu=_matmul_for_cpu, default=jax.numpy.matmul
    )
    return inputs @ kernel, tangents[0] @ kernel + kernel_term


def _matmul_for_cpu(inputs: Inputs, kernel: Kernel) -> Outputs:
    """`inputs @ kernel`, arranged so that its gradient transposes the fewest numbers."""
    if inputs.size <= kernel.size + len(inputs) * kernel.shape[1]:
        return jax.numpy.einsum("ib,io->bo", optimization_barrier(inputs.T), kernel)
    outputs: Array = optimization_barrier(
        jax.numpy.einsum("oi,bi->ob", optimization_barrier(kernel.T), inputs)
    )
    return outputs.T
