import re

import jax
import numpy as np
import pytest

from rlrun.networks.kernels.dense import dense

# Each way of putting the gradient, and any number of batch axes.
SHAPES = [((9, 3), (3, 8)), ((9, 8), (8, 2)), ((8,), (8, 2)), ((2, 5, 8), (8, 1))]


def arrays(*shapes):
    random = np.random.default_rng(0)
    return tuple(np.float32(random.integers(-4, 5, shape)) for shape in shapes)


@pytest.mark.parametrize("shapes", SHAPES)
def test_the_product_and_its_derivatives_are_those_of_algebra(shapes):
    x, w, dx, dw, slopes = arrays(*shapes, *shapes, (*shapes[0][:-1], shapes[1][1]))
    product, change = jax.jvp(dense, (x, w), (dx, dw))
    np.testing.assert_array_equal(product, x @ w, strict=True)
    np.testing.assert_array_equal(change, dx @ w + x @ dw)

    by_x, by_w = jax.jit(jax.vjp(dense, x, w)[1])(slopes)
    np.testing.assert_array_equal(by_x, slopes @ w.T)
    np.testing.assert_array_equal(by_w, x.reshape(-1, len(w)).T @ slopes.reshape(-1, w.shape[1]))


def test_second_derivatives_and_stacked_kernels_work():
    x, kernels = arrays((9, 8), (3, 8, 1))
    curvatures = jax.vmap(jax.hessian(lambda w: (dense(x, w) ** 2).sum() / 2))(kernels)
    np.testing.assert_array_equal(curvatures.reshape(3, 8, 8), [x.T @ x] * 3)


@pytest.mark.parametrize("shapes", SHAPES[:2])
def test_a_cpu_is_left_no_product_over_rows_and_an_accelerator_no_barrier(shapes):
    x, w = arrays(*shapes)
    slopes = jax.jit(jax.grad(lambda w, x: jax.numpy.sin(dense(x, w)).sum()))
    compiled = slopes.lower(w, x).compile().as_text()
    assert set(re.findall(r"lhs_contracting_dims={(\d)}", compiled)) == {"1"}
    exported = jax.export.export(slopes, platforms=["cuda"])(w, x).mlir_module()
    assert "stablehlo.optimization_barrier" not in exported
