import jax
import jax.numpy as jnp
import numpy as np
from scipy import stats

from rlrun.ops.distributions import Categorical, Gaussian, SquashedGaussian

KEY = jax.random.key(0)


def sampled(distribution):
    decision = distribution.sample(KEY)
    return decision.action, decision.log_prob


def test_a_masked_categorical():
    legal, logits = jnp.array([[True, False, True]]), jnp.log(jnp.array([[1.0, 1e9, 3]]))
    one = Categorical.of(logits, legal)
    np.testing.assert_allclose(one.entropy(), [stats.entropy([0.25, 0.75])], rtol=1e-6)
    assert one.mode().item() == 2
    actions, log_probs = sampled(Categorical.of(jnp.broadcast_to(logits, (20_000, 1, 3)), legal))
    np.testing.assert_allclose(np.bincount(actions[:, 0]) / 20_000, [0.25, 0, 0.75], atol=0.015)
    np.testing.assert_allclose(np.exp(log_probs), np.where(actions == 0, 0.25, 0.75), rtol=1e-6)
    slopes = jax.grad(lambda logits: Categorical.of(logits, legal).entropy().sum())(logits)
    assert np.isfinite(slopes).all() and slopes[0, 1] == 0


def test_gaussians_agree_with_scipy():
    gaussian, normal = (
        Gaussian(jnp.full((5000, 1), 0.5), jnp.log(jnp.array([0.7]))),
        stats.norm(0.5, 0.7),
    )
    actions, log_probs = sampled(gaussian)
    assert stats.kstest(actions[:, 0], normal.cdf).pvalue > 1e-3
    np.testing.assert_allclose(
        [log_probs, gaussian.log_prob(actions)], [normal.logpdf(actions)] * 2, atol=1e-5
    )
    np.testing.assert_allclose(gaussian.entropy(), normal.entropy(), rtol=1e-6)

    actions, log_probs = np.float64(sampled(SquashedGaussian(gaussian)))
    np.testing.assert_allclose(
        log_probs, normal.logpdf(np.arctanh(actions)) - np.log1p(-(actions**2)), atol=1e-3
    )


def test_a_saturated_squashed_gaussian_stays_finite():
    action, log_prob = sampled(SquashedGaussian(Gaussian(jnp.array([-50.0, 50]), jnp.zeros(2))))
    assert action.tolist() == [-1, 1] and np.isfinite(log_prob).all()
