"""The features of observations and actions for fitted Q evaluation, and which the logs cover.

Each function gets the logged pairs first, and after `rows` of them those that the policy asks for.
"""

import itertools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.cluster.vq import vq
from scipy.spatial.distance import cdist

from rlrun.inference.fitted_q import Features, Regression

ROWS_PER_PAIR, MOST_PAIRS = 3, 20_000
"""Pairs are told apart one by one if each comes so often, on average, and they are so few."""

CENTRES, ROWS_PER_CENTRE, KNOTS = 200, 40, 7

ROWS_PER_CELL, MOST_CELLS = 60, 1000

NEIGHBOURHOODS, NEIGHBOURS, EXPECTED_NEARBY = 50, 300, 10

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


def smooth(pairs: Pairs, density: NDArray[Any], seed: int) -> Features:
    """For each of the `groups`, features of its own for the observation and any Box action.

    They are finest where `density`, which has an entry for each logged row, is highest.
    """
    inputs = _standardized(np.hstack([pairs.obs, pairs.floats]), pairs.rows)
    blocks, rows_by_group = [], groups(pairs)
    for rows in rows_by_group:
        own = _basis(inputs[rows], density[rows[: pairs.rows]], CENTRES // len(rows_by_group), seed)
        blocks.append(np.zeros((len(inputs), own.shape[1])))
        blocks[-1][rows] = own
    return np.hstack(blocks)


def cells(pairs: Pairs) -> NDArray[Any]:
    """For each logged row, the number of a small cluster of similar pairs."""
    inputs = _standardized(np.hstack([pairs.obs, pairs.floats]), pairs.rows)[: pairs.rows]
    count = min(pairs.rows // ROWS_PER_CELL + 1, MOST_CELLS)
    nearest = vq(inputs, inputs[np.random.default_rng(0).choice(pairs.rows, count)])[0]
    return _numbered(np.column_stack([nearest, pairs.choices[: pairs.rows]]))


def uncovered(pairs: Pairs) -> NDArray[np.bool_]:
    """The asked actions that lie further from the logging policy's mean than any logged nearby."""
    rows, chosen, evenly = pairs.rows, groups(pairs), np.ones(pairs.rows)
    obs = _standardized(pairs.obs, rows)
    basis, actions = _basis(obs, evenly, CENTRES // 4, 0), np.column_stack([*chosen, pairs.floats])
    errors = actions - basis @ Regression(basis[:rows], evenly).weights(actions[:rows])
    centres = obs[np.random.default_rng(0).choice(rows, NEIGHBOURHOODS)]
    by_distance, own_centre = np.argsort(cdist(centres, obs[:rows])), vq(obs[rows:], centres)[0]
    is_far = ~np.any(chosen, axis=0)[rows:]
    for column, error in enumerate(errors.T):
        is_choice = column < len(chosen)
        # A choice that is rare everywhere needs more neighbours to show at all.
        count = int(EXPECTED_NEARBY / chosen[column][:rows].mean()) if is_choice else 0
        nearby = error[by_distance[:, : max(count, NEIGHBOURS)]]
        low, high = nearby.min(axis=1)[own_centre], nearby.max(axis=1)[own_centre]
        room = TOLERANCE * np.ptp(error[:rows]) + 0.01
        if is_choice:  # It only matters whether it was ever taken, and not whether it was left.
            is_far |= chosen[column][rows:] & (error[rows:] > high + room)
        else:
            is_far |= (error[rows:] < low - room) | (error[rows:] > high + room)
    return np.asarray(is_far)


def _basis(inputs: NDArray[Any], density: NDArray[Any], most: int, seed: int) -> NDArray[Any]:
    """Lines, and as far as the logged rows allow, kinks, products and Gaussian bumps."""
    count, width = min(most, len(density) // ROWS_PER_CENTRE), inputs.shape[1]
    drawn = np.random.default_rng(seed).choice(len(density), count, p=density / density.sum())
    centres, columns = np.unique(inputs[drawn], axis=0), [np.ones(len(inputs)), *inputs.T]
    if len(centres) < 4:
        return np.column_stack(columns)
    if knots := min(KNOTS, count // width):
        places = np.quantile(centres, (np.arange(knots) + 1) / (knots + 1), axis=0)
        columns += [np.maximum(inputs - place, 0) for place in places]
    if len(products := list(itertools.combinations(range(width), 2))) <= count // 2:
        columns += [inputs[:, first] * inputs[:, second] for first, second in products]
    widths = np.sort(cdist(centres, centres, "sqeuclidean"))[:, 3]
    return np.column_stack([*columns, np.exp(-cdist(inputs, centres, "sqeuclidean") / widths / 2)])


def _standardized(inputs: NDArray[Any], rows: int) -> NDArray[Any]:
    """Without the columns that the logs hold constant."""
    varies = np.ptp(inputs[:rows], axis=0) > 0
    kept = inputs[:, varies].astype(float)
    scaled = (kept - kept[:rows].mean(axis=0)) / kept[:rows].std(axis=0)
    return np.asarray(scaled if varies.any() else np.zeros((len(inputs), 1)))


def _numbered(rows: NDArray[Any]) -> NDArray[Any]:
    """Equal rows get equal numbers."""
    if not rows.shape[1]:
        return np.zeros(len(rows), int)
    return np.unique(rows, axis=0, return_inverse=True)[1]
