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
        weight: `[row]`: how often one of them takes a step like this, shared among such rows.
        running: `[step]`: the share of them that reach each step, and then the share that go on.
    """

    mean: float
    influence: NDArray[Any]
    weight: NDArray[Any]
    running: NDArray[Any]


def fit(steps: Steps, features: Features, emphasis: NDArray[Any], horizon: int) -> Fit:
    """Regress Q on the logged steps, once for each number of steps that are left.

    Args:
        steps: The logs.
        features: Of each step; of the policy's action at its next state; and of that at each
            episode's first state.
        emphasis: `[row]`: the weights of the regressions.
        horizon: The most steps of an episode.
    """
    rows = len(steps.reward)
    logged, first = features[:rows], features[2 * rows :]
    following = _scaled(features[rows : 2 * rows], steps.goes_on)
    of_reward, of_next = Regression(logged, emphasis), Regression(logged, emphasis * steps.has_next)
    reward, is_there = of_reward.weights(steps.reward), of_reward.weights(np.ones(rows))
    transition = of_next.weights(following)

    # Forwards: the mean features of the policy's steps. Backwards: Q with so many steps left.
    visits, q = [np.asarray(first.mean(axis=0))], [reward]
    while len(visits) < horizon and ENDED < abs(visits[-1] @ is_there) < 1e3:
        visits.append(transition.T @ visits[-1])
        q.append(reward + transition @ q[-1])
    running = np.array([*visits, transition.T @ visits[-1]]) @ is_there
    mean = float(visits[0] @ q[-1])

    # A row's influence is its error, times the weight that the policy's visits give it.
    weight = of_reward.rows_behind(np.sum(visits, axis=0))
    influence = weight * (steps.reward - logged @ reward) * of_reward.inflation()
    earlier, later = np.reshape(visits[:-1], (-1, len(reward))).T, np.array(q[-2::-1]).T
    inflation = of_next.inflation()
    for start in range(0, earlier.shape[1], BLOCK):
        block = np.s_[:, start : start + BLOCK]
        errors = following @ later[block] - logged @ (transition @ later[block])
        influence += (of_next.rows_behind(earlier[block]) * errors).sum(axis=1) * inflation
    of_first_states = (first @ q[-1] - mean) / first.shape[0]
    return Fit(mean, np.bincount(steps.episode, influence) + of_first_states, weight, running)


class Regression:
    """Weighted least squares on the same rows, for any targets."""

    def __init__(self, features: Features, emphasis: NDArray[Any]) -> None:
        self.features, self.weighted = features, _scaled(features, emphasis)
        gram = self.weighted.T @ features
        if sparse.issparse(gram):
            self.inverse = sparse.diags_array(1 / np.maximum(gram.diagonal(), 1))
        else:
            self.inverse = np.linalg.inv(gram + RIDGE * np.eye(len(gram)))

    def weights(self, targets: Any) -> Any:
        return self.inverse @ (self.weighted.T @ targets)

    def rows_behind(self, asked: NDArray[Any]) -> Any:
        """How much each row's target counts in the prediction for these features."""
        return self.weighted @ (self.inverse @ asked)

    def inflation(self) -> NDArray[Any]:
        """A regression's errors on its own rows are too small, the more so the rarer the row."""
        leverage = np.asarray(((self.weighted @ self.inverse) * self.features).sum(axis=1))
        return np.asarray(1 / (1 - np.minimum(leverage, 0.9)))


def _scaled(features: Features, rows: NDArray[Any]) -> Features:
    return features if (rows == 1).all() else sparse.diags_array(rows.astype(float)) @ features
