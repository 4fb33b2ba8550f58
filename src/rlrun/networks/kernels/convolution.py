"""Convolution that is fast inside a compiled loop on a CPU.

There XLA runs the gradients of its own convolution, and one under `vmap`, on slow kernels. A
product of matrices has fast ones for all of these.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

Images = Float[Array, "batch height width channel"]
Kernel = Float[Array, "size size channel feature"]


def convolve(
    images: Images, kernel: Kernel, strides: tuple[int, ...], *_: Any, **__: Any
) -> Images:
    """Stands in for `lax.conv_general_dilated` with a square kernel and stride, and no padding."""
    convolved: Array = jax.lax.platform_dependent(
        images,
        kernel,
        cpu=lambda images, kernel: _as_product(images, kernel, strides[0]),
        default=lambda images, kernel: jax.lax.conv_general_dilated(
            images, kernel, strides, "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC")
        ),
    )
    return convolved


def _as_product(images: Images, kernel: Kernel, stride: int) -> Images:
    """Convolution as a matmul. Merging `stride` × `stride` pixels makes a patch a few slices."""
    reach = math.ceil(len(kernel) / stride)
    rows, columns = ((side - len(kernel)) // stride + 1 for side in images.shape[1:3])
    blocks = _blocks(images, rows + reach - 1, columns + reach - 1, stride)
    weights = _blocks(jnp.moveaxis(kernel, -1, 0), reach, reach, stride)
    slices = [blocks[:, y : y + rows, x : x + columns] for y in range(reach) for x in range(reach)]
    patches = jnp.concatenate(slices, axis=-1)
    product = patches.reshape(-1, patches.shape[-1]) @ weights.reshape(len(weights), -1).T
    return product.reshape(*patches.shape[:3], -1)


def _blocks(images: Images, rows: int, columns: int, side: int) -> Images:
    """Space-to-depth: crop or pad to `rows` × `columns` squares, whose pixels become channels."""
    edges = (0, rows * side - images.shape[1], 0), (0, columns * side - images.shape[2], 0)
    fitted = jax.lax.pad(images, jnp.zeros((), images.dtype), [(0, 0, 0), *edges, (0, 0, 0)])
    squares = fitted.reshape(len(images), rows, side, columns, -1)
    return squares.swapaxes(2, 3).reshape(len(images), rows, columns, -1)
