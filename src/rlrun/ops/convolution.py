"""Convolution whose gradient is fast inside a compiled loop on a CPU.

XLA's fast CPU kernel takes one order of axes. It brings other orders into that one only outside
loops, and the gradients that JAX derives have other orders. So these are written out.
"""

import functools
from typing import Any

import jax
from jax import Array
from jaxtyping import Float

Images = Float[Array, "batch height width channel"]
Kernel = Float[Array, "size size channel feature"]

_conv = functools.partial(jax.lax.conv_general_dilated, dimension_numbers=("NHWC", "HWIO", "NHWC"))


def convolve(
    images: Images, kernel: Kernel, strides: tuple[int, ...], *_: Any, **__: Any
) -> Images:
    """Stands in for `lax.conv_general_dilated` in a layer with a square kernel and no padding."""
    convolved: Array = jax.lax.platform_dependent(
        images,
        kernel,
        cpu=lambda images, kernel: _on_cpu(images, kernel, strides),
        default=lambda images, kernel: _conv(images, kernel, strides, "VALID"),
    )
    return convolved


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _on_cpu(images: Images, kernel: Kernel, strides: tuple[int, ...]) -> Images:
    return _conv(images, kernel, strides, "VALID")


def _backward(
    strides: tuple[int, ...], inputs: tuple[Images, Kernel], slopes: Images
) -> tuple[Images, Kernel]:
    (images, kernel), size = inputs, len(inputs[1])
    # The last rows and columns, which no whole patch reached, get a slope of 0.
    padding = [
        (size - 1, size - 1 + (side - size) % stride)
        for side, stride in zip(images.shape[1:3], strides, strict=True)
    ]
    of_images = _conv(
        slopes, kernel[::-1, ::-1].swapaxes(2, 3), (1, 1), padding, lhs_dilation=strides
    )
    # For the kernel, the batch takes the place of the channels that are summed over.
    of_kernel = _conv(
        images.swapaxes(0, 3), slopes.transpose(1, 2, 0, 3), (1, 1), "VALID", rhs_dilation=strides
    )
    return of_images, of_kernel.transpose(1, 2, 0, 3)[:size, :size]


_on_cpu.defvjp(
    lambda images, kernel, strides: (_on_cpu(images, kernel, strides), (images, kernel)), _backward
)
