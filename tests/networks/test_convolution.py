import re

import jax
import numpy as np
import pytest

from rlrun.networks.kernels.convolution import convolve
from support.helpers import setup_of


@pytest.mark.parametrize(("size", "stride"), [(8, 4), (4, 2), (3, 1), (2, 3), (5, 2)])
def test_the_gradient_is_the_one_that_jax_derives(size, stride):
    random = np.random.default_rng(0)
    images, kernel = (
        np.float32(random.normal(size=(2, 19, 14, 3))),
        np.float32(random.normal(size=(size, size, 3, 5))),
    )

    def slopes(conv):
        def loss(*both):
            return jax.numpy.sin(
                conv(*both, (stride, stride), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC"))
            ).sum()

        return jax.jit(jax.grad(loss, (0, 1)))(images, kernel)

    for ours, theirs in zip(slopes(convolve), slopes(jax.lax.conv_general_dilated), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-3)


def test_only_accelerators_get_xlas_own_convolution():
    agent = setup_of(
        "env=gym env.id=support.gym_envs:images +env.kwargs={shape:[4,40,40],dtype:uint8}"
    ).agent
    params, obs = (
        jax.eval_shape(agent.learner.init, jax.random.key(0)).params,
        agent.blank_transitions().obs,
    )
    slopes = jax.jit(jax.grad(lambda params: agent.learner.forward(params, obs).sum()))

    def orders(platform):
        module = jax.export.export(slopes, platforms=[platform])(params).mlir_module()
        return set(re.findall(r"dim_numbers = (.*?->\[.*?\])", module))

    assert orders("cpu") == set()
    assert len(orders("cuda")) == len(orders("tpu")) > 1
