"""The encoder of an observation's sets and graphs. No result depends on the rows' order or padding.

Each row is embedded alone, and then learns of the others in a few residual layers: by pooling
(Zaheer et al. 2017), by attention (Lee et al. 2019), and along edges (Gilmer et al. 2017).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from rlrun.core.types import PyTree
from rlrun.networks import inputs
from rlrun.networks.kernels.dense import dense
from rlrun.networks.network import Network
from rlrun.ops.distributions import IMPOSSIBLE
from rlrun.spaces.kinds import Path
from rlrun.spaces.leaves import Leaf
from rlrun.spaces.sets import Set
from rlrun.spaces.signature import Spaces

ATTENTION_HEADS = 4

MOST_ONE_HOT_NODES = 128
"""Up to here, products with a one-hot matrix are faster than gathering and scattering."""

Rows = dict[Path, Array]
"""`[batch, row, feature]` for each set, by the path of its rows."""


class Embedded(NamedTuple):
    rows: Array
    is_real: Array
    """`[batch, row, 1]`."""

    def pooled(self) -> Array:
        """The mean and the maximum of the real rows, which are 0 for an empty set."""
        count = self.is_real.sum(axis=1)
        total = jnp.where(self.is_real, self.rows, 0).sum(axis=1)
        return jnp.concatenate([total / jnp.maximum(count, 1), self._maximum()], axis=-1)

    def _maximum(self) -> Array:
        # The gradient of `max` looks for its result among values that XLA may compute again and
        # round otherwise, and is NaN when it finds none. That of a chosen row is not.
        best = jnp.where(self.is_real, self.rows, -jnp.inf).argmax(axis=1, keepdims=True)
        is_best = (jnp.arange(self.rows.shape[1])[:, None] == best) & self.is_real
        return jnp.where(is_best, self.rows, 0).sum(axis=1)


class SetEncoder(nn.Module):
    """From a batch of `Obs.value` to a summary `[batch, features]` of its sets, and their rows."""

    model: Network
    spaces: Spaces

    @nn.compact
    def __call__(self, value: PyTree) -> tuple[Array, Rows]:
        spaces, width = self.spaces, self.model.set_size
        vectors = [
            inputs.flat(leaf.space, spaces.array(value, leaf))
            for leaf in spaces.leaves
            if leaf not in spaces.row_masks and not self.model.convolves(leaf)
        ]
        embedded = [
            Embedded(
                nn.relu(self.linear(self.features(value, each.rows), width)),
                spaces.real_rows(value, each.rows)[..., None],
            )
            for each in spaces.sets
        ]
        for _ in range(self.model.set_layers):
            context = jnp.concatenate([*vectors, *(x.pooled() for x in embedded)], axis=-1)
            embedded = [
                self.layer(own, context, embedded, value, each)
                for own, each in zip(embedded, spaces.sets, strict=True)
            ]
        sizes = [jnp.log1p(each.is_real.sum(axis=1)) for each in embedded]
        summary = jnp.concatenate([*(each.pooled() for each in embedded), *sizes], axis=-1)
        return summary, {
            x.rows.path: own.rows for x, own in zip(spaces.sets, embedded, strict=True)
        }

    @nn.nowrap
    def features(self, value: PyTree, leaf: Leaf) -> Array:
        """`[batch, row, feature]`, and 0 in the padding."""
        array = self.spaces.array(value, leaf)
        flat = array.reshape(*array.shape[:2], math.prod(array.shape[2:])).astype(jnp.float32)
        scale = getattr(leaf.space, "scale", 1)
        return jnp.where(self.spaces.real_rows(value, leaf)[..., None], flat, 0) * scale

    @nn.nowrap
    def layer(
        self, own: Embedded, context: Array, everything: Sequence[Embedded], value: PyTree, of: Set
    ) -> Embedded:
        width, parts = self.model.set_size, [own.rows]
        if self.model.sets == "attention":
            parts.append(self.attention(own.rows, everything))
        if of.links:
            parts += self.messages(own.rows, value, of, of.links)
        hidden = self.linear(jnp.concatenate(parts, axis=-1), width)
        hidden = nn.relu(hidden + self.linear(context, width)[:, None])
        return own._replace(rows=own.rows + self.linear(hidden, width, gain=0.5))

    @nn.nowrap
    def attention(self, rows: Array, everything: Sequence[Embedded]) -> Array:
        """Each row attends to the real rows of all the sets."""
        others, is_real = (jnp.concatenate(each, axis=1) for each in zip(*everything, strict=True))
        size = -(-self.model.set_size // ATTENTION_HEADS)
        queries, keys, values = (
            self.linear(x, ATTENTION_HEADS * size, gain=1).reshape(*x.shape[:2], -1, size)
            for x in (rows, others, others)
        )
        scores = jnp.einsum("bqhf,bkhf->bhqk", queries, keys) / size**0.5
        is_key = is_real.swapaxes(1, 2)[:, None]
        weights = jnp.where(is_key, nn.softmax(jnp.where(is_key, scores, IMPOSSIBLE)), 0)
        return jnp.einsum("bhqk,bkhf->bqhf", weights, values).reshape(*rows.shape[:2], -1)

    @nn.nowrap
    def messages(self, nodes: Array, value: PyTree, graph: Set, links: Leaf) -> list[Array]:
        """The sum and the mean of what each node hears along its edges in and its edges out."""
        ends, count = self.features(value, links).astype(jnp.int32), nodes.shape[1]
        is_real = self.spaces.real_rows(value, links)[..., None]
        sources, targets = (jnp.where(is_real, ends[..., n : n + 1], -1)[..., 0] for n in (0, 1))
        parts = [_at(nodes, sources), _at(nodes, targets)]
        parts += [self.features(value, graph.edges)] if graph.edges else []
        edges, heard = jnp.concatenate(parts, axis=-1), []
        for receivers in (targets, sources):
            sent = nn.relu(self.linear(edges, self.model.set_size))
            total, degree = (_sum_by(x, receivers, count) for x in (sent, is_real * 1.0))
            heard += [total / 4, total / jnp.maximum(degree, 1)]
        return heard

    @nn.nowrap
    def linear(self, features: Array, width: int, gain: float = 2**0.5) -> Array:
        init = nn.initializers.variance_scaling(gain**2, "fan_in", "truncated_normal")
        return nn.Dense(width, kernel_init=init, dot_general=dense)(features)


def _at(nodes: Array, index: Array) -> Array:
    """`[batch, edge, feature]`. An index of -1 gives 0."""
    if _is_small(count := nodes.shape[1]):
        return jnp.einsum("ben,bnf->bef", _one_hot(index, count), nodes)
    return jnp.where(index[..., None] >= 0, jnp.take_along_axis(nodes, index[..., None], 1), 0)


def _sum_by(edges: Array, index: Array, count: int) -> Array:
    """`[batch, node, feature]`. An index of -1 is left out."""
    if _is_small(count):
        return jnp.einsum("ben,bef->bnf", _one_hot(index, count), edges)
    return jax.vmap(lambda x, at: jax.ops.segment_sum(x, at, count))(edges, index)


def _one_hot(index: Array, count: int) -> Array:
    return (index[..., None] == jnp.arange(count)).astype(jnp.float32)


def _is_small(count: int) -> bool:
    """In an exported file the count is a symbol."""
    return not isinstance(count, int) or count <= MOST_ONE_HOT_NODES
