"""Fitted Q evaluation (Le et al. 2019) of an undiscounted return, with linear features.

With one feature for each pair of observation and action it is exact but for sampling error. That
error comes from each episode's influence on the estimate (Hao et al. 2021).
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

RIDGE = 1e-3

ENDED = 1e-4
"""Where so small a share of episodes still runs, the rest of the horizon adds nothing."""

BLOCK = 64
"""The steps of the horizon whose values are in memory at once."""

Features = Any
"""`[row, feature]`: a NumPy array, or a sparse one with at most one 1 in each row."""


class Steps(NamedTuple):
    """Logged steps, as arrays `[row]`.

    Attributes:
        episode: Numbered from 0.
        reward: What the step paid.
        has_next: Whether the logs say what followed it, be that a state or the end.
        goes_on: Whether a state followed it. A time limit is no end.
    """

    episode: NDArray[Any]
    reward: NDArray[Any]
    has_next: NDArray[np.bool_]
    goes_on: NDArray[np.bool_]


class Fit(NamedTuple):
    """What the fitted model says of the policy's episodes.

    Attributes:
        mean: Their return.
        influence: `[episode]`: each logged episode's part in the error of `mean`.
        weight: `[episode]`: how much `mean` relies on each.
        running: `[step]`: the share of them that reach each step, and then the share that go on.
        uncovered: How often one takes an action that the logs do not cover.
    """

    mean: float
    influence: NDArray[Any]
    weight: NDArray[Any]
    running: NDArray[Any]
    uncovered: float


def fit(
    steps: Steps, logged: Features, asked: Features, is_uncovered: NDArray[np.bool_], horizon: int
) -> Fit:
    """`asked` has the policy's action at each step's next state, and then at each first state."""
    rows = len(steps.reward)
    following, first = _keep(asked[:rows], steps.goes_on), asked[rows:]
    with_next = _keep(logged, steps.has_next)
    for_reward, for_next = inverse_gram(logged), inverse_gram(with_next)
    reward_weights = for_reward @ (logged.T @ steps.reward)
    transition = for_next @ (with_next.T @ following)
    is_there = for_reward @ (logged.T @ np.ones(rows))

    # Forwards: the mean features of the policy's steps. Backwards: Q with so many steps left.
    visits, q = [np.asarray(first.mean(axis=0))], [reward_weights]
    while len(visits) < horizon and ENDED < abs(visits[-1] @ is_there) < 1e3:
        visits.append(transition.T @ visits[-1])
        q.append(reward_weights + transition @ q[-1])
    running = np.array([*visits, transition.T @ visits[-1]]) @ is_there
    mean = float(visits[0] @ q[-1])

    # A row's influence is its error, times the weight that the policy's visits give it.
    weight = logged @ (for_reward @ np.sum(visits, axis=0))
    influence = weight * (steps.reward - logged @ reward_weights) * _inflation(logged, for_reward)
    earlier, later = np.reshape(visits[:-1], (-1, len(is_there))).T, np.array(q[-2::-1]).T
    inflation = _inflation(with_next, for_next)
    for start in range(0, earlier.shape[1], BLOCK):
        block = np.s_[:, start : start + BLOCK]
        errors = following @ later[block] - with_next @ (transition @ later[block])
        influence += ((with_next @ (for_next @ earlier[block])) * errors).sum(axis=1) * inflation
    of_first_states = (first @ q[-1] - mean) / first.shape[0]

    leads_to_uncovered = with_next.T @ (is_uncovered[:rows] & steps.goes_on).astype(float)
    uncovered = is_uncovered[rows:].mean() + earlier.sum(axis=1) @ (for_next @ leads_to_uncovered)
    influence, weight = (np.bincount(steps.episode, each) for each in (influence, abs(weight)))
    return Fit(mean, influence + of_first_states, weight, running, float(uncovered))


def inverse_gram(features: Features) -> Any:
    """What turns `features.T @ targets` into the weights of a regression."""
    gram = features.T @ features
    if sparse.issparse(gram):
        return sparse.diags_array(1 / np.maximum(gram.diagonal(), 1))
    return np.linalg.inv(gram + RIDGE * np.eye(len(gram)))


def _inflation(features: Features, inverse: Any) -> NDArray[Any]:
    """A regression's errors on its own rows are too small, the more so the rarer the row."""
    leverage = np.asarray(((features @ inverse) * features).sum(axis=1))
    return np.asarray(1 / (1 - np.minimum(leverage, 0.9)))


def _keep(features: Features, rows: NDArray[np.bool_]) -> Features:
    return features if rows.all() else sparse.diags_array(rows.astype(float)) @ features
