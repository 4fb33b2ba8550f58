import jax
import numpy as np
import pytest
from scipy.special import log_softmax, logsumexp, softmax

from rlrun.core.errors import UsageError
from rlrun.ops import targets
from support.batches import batch_of, learner_of, with_table
from support.helpers import approx, setup_of

KEY, RANDOM = jax.random.key(0), np.random.default_rng(0)
OBS, ACTION, AFTER = RANDOM.integers(3, size=(3, 32))
REWARD, ENDED = RANDOM.normal(size=32), RANDOM.random(32) < 0.3
BATCH = batch_of(OBS, ACTION, AFTER, REWARD, terminated=ENDED)
Q = RANDOM.normal(size=(3, 3)).astype(np.float32)
LINE = "learner.gamma=0.5 learner.double=false learner.munchausen_temperature=0.4"


def targets_of(line, table):
    learner = with_table(learner_of(f"{LINE} {line}"))
    return learner.targets(None, table[:, None], learner.n_step_transition(BATCH), KEY)[:, 0]


def papers_target(weight, temperature=0.4):
    log_policy = log_softmax(Q / temperature, axis=1)
    bonus = weight * np.clip(temperature * log_policy[OBS, ACTION], -1, 0)
    value = (np.exp(log_policy) * (Q - temperature * log_policy)).sum(axis=1)
    return REWARD + bonus + 0.5 * ~ENDED * value[AFTER]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("learner.munchausen=true", papers_target(0.9)),
        ("learner.munchausen=0.5", papers_target(0.5)),
        ("learner.munchausen=true algo=sql learner.alpha=0.7", papers_target(0.9, 0.7)),
        ("learner.munchausen=0", REWARD + 0.5 * ~ENDED * Q.max(axis=1)[AFTER]),
        ("learner.munchausen=false", REWARD + 0.5 * ~ENDED * Q.max(axis=1)[AFTER]),
    ],
)
def test_the_target_is_the_papers(line, expected):
    np.testing.assert_allclose(targets_of(line, Q), expected, atol=1e-5)


def test_a_distribution_of_returns_moves_as_its_mean_would():
    quantiles = Q[..., None] + np.float32([-1, 1])
    target = targets_of("algo=qrdqn learner.atoms=2 learner.munchausen=true", quantiles)
    np.testing.assert_allclose(target.mean(axis=-1), papers_target(0.9), atol=1e-5)
    np.testing.assert_allclose(np.diff(target)[:, 0], ~ENDED, atol=1e-5)

    support = np.linspace(-10, 10, 51)
    logits = -((support - Q[..., None]) ** 2)
    np.testing.assert_allclose(softmax(logits, axis=-1) @ support, Q, atol=1e-5)
    line = f"{LINE} algo=c51 learner.munchausen=true learner.v_min=-10 learner.v_max=10"
    learner, table = with_table(learner_of(line)), logits.astype(np.float32)[:, None]
    values, probs = learner.targets(None, table, learner.n_step_transition(BATCH), KEY)
    np.testing.assert_allclose((values * probs).sum(axis=-1), papers_target(0.9), atol=1e-4)


def test_each_head_has_its_own_bonus_among_its_legal_choices():
    q = np.float32([[[0, 1, 50], [9, 0, 0]]])
    legal = np.array([[[1, 1, 0], [1, 1, 1]]], bool)
    bonus = targets.munchausen_bonus(q, np.array([[0, 1]]), legal, 1.0, -2.0)
    assert bonus[0].tolist() == approx([-logsumexp([0, 1]), -2])


def test_independent_learners_take_it_and_a_mixer_does_not():
    line = f"env=twostep {LINE} learner.munchausen=true"
    assert setup_of(f"{line} algo=idqn").agent.learner.munchausen == 0.9
    with pytest.raises(UsageError, match="munchausen"):
        setup_of(f"{line} algo=qmix")
