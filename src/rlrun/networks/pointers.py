"""The last layer for choices among a set's rows (Vinyals et al. 2015), or among combinations."""

import itertools
import math
from collections.abc import Callable, Sequence

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from rlrun.networks.kernels.dense import dense
from rlrun.networks.sets import Rows
from rlrun.spaces.pointers import Axis, on_axis
from rlrun.spaces.sets import resize

PAIR_FEATURES = 16

Layer = Callable[[Array, tuple[int, ...], str], Array]
"""From `[batch, feature]`, a shape and a name to `[batch, *shape]`."""


def choice_outputs(
    layer: Layer,
    features: Array,
    rows: Rows,
    axes: Sequence[tuple[Axis, ...]],
    width: int,
    atoms: tuple[int, ...],
) -> Array:
    """Within a network, `[batch, dim, width, *atoms]`.

    A combination gets a term for each of its choices and one for each pair of them.
    """

    def last(hidden: Array, name: str) -> Array:
        flat = layer(hidden.reshape(-1, hidden.shape[-1]), atoms, name)
        return flat.reshape(*hidden.shape[:-1], *atoms)

    dims = []
    for dim, own in enumerate(axes):
        terms, codes = [], []
        for n, (size, picks) in enumerate(own):
            name, is_paired = f"{dim}_{n}", len(own) > 1
            if picks is None:
                term = layer(features, (size, *atoms), name)
                code = is_paired and _linear(features, size * PAIR_FEATURES, f"{name}_pair")
            else:
                hidden = _linear(rows[picks], rows[picks].shape[-1], f"{name}_row")
                hidden = nn.relu(hidden + _linear(features, hidden.shape[-1], name)[:, None])
                term = last(hidden, name)
                code = is_paired and _linear(hidden, PAIR_FEATURES, f"{name}_pair")
            terms.append(on_axis(term, 1, n, len(own)))
            if code is not False:
                code = code.reshape(len(features), term.shape[1], PAIR_FEATURES)
                codes.append(on_axis(code, 1, n, len(own)))
        for (n, one), (m, other) in itertools.combinations(enumerate(codes), 2):
            terms.append(last(one * other, f"{dim}_{n}_{m}"))
        total = sum(terms[1:], terms[0])
        choices = math.prod(total.shape[1 : 1 + len(own)])
        dims.append(resize(total.reshape(len(features), choices, *atoms), 1, width))
    return jnp.stack(dims, axis=1)


def _linear(features: Array, width: int, name: str) -> Array:
    return nn.Dense(width, dot_general=dense, name=f"pointer_{name}")(features)
