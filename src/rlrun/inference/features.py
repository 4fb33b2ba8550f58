"""The features of observations and actions for fitted Q evaluation, and which the logs cover.

Each function gets the logged pairs first, and after `rows` of them those that the policy asks for.
"""

import itertools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.spatial.distance import cdist

from rlrun.inference.fitted_q import Features, inverse_gram

ROWS_PER_PAIR, MOST_PAIRS = 3, 20_000
"""Pairs are told apart one by one if each comes so often, on average, and they are so few."""

ROWS_PER_CENTRE, MOST_PRODUCTS = 20, 80

TOLERANCE = 0.1
"""An action may lie this share further from the logging policy's mean than any logged one."""


class Pairs(NamedTuple):
    """Observations as vectors, and their actions."""

    obs: NDArray[Any]
    choices: NDArray[Any]
    floats: NDArray[Any]
    rows: int


def tabular(pairs: Pairs, is_finite: bool) -> tuple[Features, NDArray[np.bool_]] | None:
    """One-hot features, and the asked pairs that were never logged. None if few pairs repeat."""
    numbers = _numbered(np.hstack([pairs.obs, pairs.choices, pairs.floats]))
    is_logged = np.bincount(numbers[: pairs.rows], minlength=numbers.max() + 1) > 0
    repeats = is_logged.sum() * ROWS_PER_PAIR <= pairs.rows and not pairs.floats.size
    if not (is_finite or repeats) or is_logged.sum() > MOST_PAIRS:
        return None
    (known,) = np.nonzero(is_logged[numbers])
    places = known, (np.cumsum(is_logged) - 1)[numbers[known]]
    features = sparse.csr_array((np.ones(len(known)), places), (len(numbers), is_logged.sum()))
    return features, ~is_logged[numbers[pairs.rows :]]


def groups(pairs: Pairs) -> list[NDArray[np.bool_]]:
    """The rows of each combination of choices that is both logged and asked for."""
    numbers = _numbered(pairs.choices)
    both = np.intersect1d(numbers[: pairs.rows], numbers[pairs.rows :])
    return [numbers == number for number in both]


def smooth(pairs: Pairs, centres: int) -> Features:
    """For each of the `groups`, features of its own for the observation and any Box action."""
    inputs = _standardized(np.hstack([pairs.obs, pairs.floats]), pairs.rows)
    blocks, rows_by_group = [], groups(pairs)
    for rows in rows_by_group:
        own = _basis(inputs[rows], rows[: pairs.rows].sum(), centres // len(rows_by_group))
        blocks.append(np.zeros((len(inputs), own.shape[1])))
        blocks[-1][rows] = own
    return np.hstack(blocks)


def uncovered(pairs: Pairs, centres: int) -> NDArray[np.bool_]:
    """The asked actions that lie further from the logging policy's mean than any logged one."""
    rows, chosen = pairs.rows, groups(pairs)
    basis = _basis(_standardized(pairs.obs, rows), rows, centres)
    actions = np.column_stack([*chosen, pairs.floats])
    weights = inverse_gram(basis[:rows]) @ (basis[:rows].T @ actions[:rows])
    errors = actions - basis @ weights
    low, high = errors[:rows].min(axis=0), errors[:rows].max(axis=0)
    room = TOLERANCE * (high - low) + 0.01
    # Of a choice it only matters whether it was ever taken there, and not whether it was left.
    low[: len(chosen)] = -np.inf
    is_far = ((errors < low - room) | (errors > high + room)).any(axis=1)
    return np.asarray(is_far | ~np.any(chosen, axis=0))[rows:]


def _basis(inputs: NDArray[Any], logged: int, most_centres: int) -> NDArray[Any]:
    """A quadratic, and Gaussian bumps round some of the `logged` rows."""
    columns = [np.ones(len(inputs)), *inputs.T]
    products = list(itertools.combinations_with_replacement(range(inputs.shape[1]), 2))
    if len(products) <= min(MOST_PRODUCTS, logged // ROWS_PER_CENTRE, most_centres):
        columns += [inputs[:, first] * inputs[:, second] for first, second in products]
    count = min(most_centres, logged // ROWS_PER_CENTRE)
    centres = np.unique(inputs[np.random.default_rng(0).choice(logged, count)], axis=0)
    if len(centres) < 4:
        return np.column_stack(columns)
    widths = np.sort(cdist(centres, centres, "sqeuclidean"))[:, 3]  # Narrow where logs are dense.
    return np.column_stack([*columns, np.exp(-cdist(inputs, centres, "sqeuclidean") / widths / 2)])


def _standardized(inputs: NDArray[Any], rows: int) -> NDArray[Any]:
    """Without the columns that the logs hold constant."""
    varies = np.ptp(inputs[:rows], axis=0) > 0
    kept = inputs[:, varies].astype(float)
    return np.asarray((kept - kept[:rows].mean(axis=0)) / kept[:rows].std(axis=0))


def _numbered(rows: NDArray[Any]) -> NDArray[Any]:
    """Equal rows get equal numbers."""
    if not rows.shape[1]:
        return np.zeros(len(rows), int)
    return np.unique(rows, axis=0, return_inverse=True)[1]
