"""The recurrent core: one function for a step of acting and for a batch of sequences."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from rlrun.core import trees
from rlrun.core.errors import UsageError
from rlrun.core.types import Memory, Obs, PyTree
from rlrun.networks.cells import GatedCell, cell_class
from rlrun.networks.inputs import action_vector
from rlrun.networks.kernels.dense import dense
from rlrun.networks.network import Network
from rlrun.spaces.signature import Spaces

ACTOR, CRITIC = "actor", "critic"
"""Names of carries. The actor is whichever network acts, so also a Q-network."""

CORE = "memory"
"""The entry of a network's params that holds its core."""


def initial_carry(model: Network, count: int) -> PyTree:
    one = _cell(model).initialize_carry(jax.random.key(0), (1, model.memory_size))
    return trees.repeat(trees.each(lambda leaf: leaf[0], one), count)


def blank_memory(model: Network, spaces: Spaces, carry: dict[str, PyTree], count: int) -> Memory:
    """The memory of `count` episodes at their first step, given each network's first `carry`."""
    action = jnp.asarray(spaces.blank_action())
    return Memory(
        carry=carry,
        first=jnp.ones(count, bool),
        action=trees.repeat(action, count) if model.previous_action else None,
        reward=jnp.zeros(count) if model.previous_reward else None,
    )


class Core(nn.Module):
    """From a batch of `Obs` to its features, with the cell's output, and the carry after each."""

    model: Network
    spaces: Spaces
    carry_name: str

    @nn.compact
    def __call__(self, obs: Obs) -> tuple[Array, PyTree]:
        model, cell = self.model, _cell(self.model)
        encoder, size = model.encoder(self.spaces), model.memory_size
        layers: list[Any] = [nn.Dense(size, dot_general=dense, name="embedding"), nn.tanh]
        if isinstance(cell, GatedCell):
            layers += [nn.Dense(cell.gates * size, dot_general=dense, name="gates")]
        one_step = (initial_carry(model, 1), jnp.zeros((1, size * getattr(cell, "gates", 1))))
        weights = self.variable("params", "cell", self._init_cell, *one_step).value

        def unroll(obs: Obs) -> tuple[Array, PyTree]:
            memory = _memory_of(obs)
            if memory.history is None:
                carry = memory.carry[self.carry_name]
            else:
                carries = jax.lax.stop_gradient(unroll(memory.history)[1])
                carry = trees.each(lambda leaf: leaf[memory.index], carries)
            features = encoder(obs.value)
            inputs = jnp.concatenate([features, *self._previous(memory)], axis=-1)
            for layer in layers:
                inputs = layer(inputs)
            outputs, carries = _scan(model, weights, carry, memory.first, inputs)
            return jnp.concatenate([features, outputs], axis=-1), carries

        return unroll(obs)

    @nn.nowrap
    def _init_cell(self, carry: PyTree, inputs: Array) -> PyTree:
        return _cell(self.model).init(self.make_rng("params"), carry, inputs).get("params", {})

    @nn.nowrap
    def _previous(self, memory: Memory) -> list[Array]:
        """The previous action and reward as inputs, which are 0 at an episode's first step."""
        parts = []
        if memory.action is not None:
            vector = action_vector(self.spaces, memory.action)
            parts += [vector] if vector.size else []
        if memory.reward is not None:  # By its logarithm, since it comes in any unit.
            parts.append((jnp.sign(memory.reward) * jnp.log1p(jnp.abs(memory.reward)))[:, None])
        return [jnp.where(memory.first[:, None], 0, part) for part in parts]


def _cell(model: Network) -> Any:
    return cell_class(model.memory)(model.memory_size, parent=None)


def _memory_of(obs: Obs) -> Memory:
    if obs.memory is None or (obs.memory.carry is None and obs.memory.history is None):
        raise UsageError(
            "A network with model.memory got an Obs without its memory. Copy an Obs with "
            "_replace, and read a replay's batch through n_step_transition."
        )
    return obs.memory


def _scan(
    model: Network, weights: PyTree, carry: PyTree, first: Array, inputs: Array
) -> tuple[Array, PyTree]:
    """The output and the carry after each row. The rows are one sequence for each carry."""
    count = len(jax.tree.leaves(carry)[0])
    initial = initial_carry(model, count)

    def step(carry: PyTree, row: tuple[Array, Array]) -> tuple[PyTree, tuple[Array, PyTree]]:
        first, inputs = row
        carry = trees.select_rows(first, initial, carry)
        carry, output = _cell(model).apply({"params": weights}, carry, inputs)
        return carry, (output, carry)

    if count == len(first):
        return step(carry, (first, inputs))[1]
    rows = trees.each(lambda x: x.reshape(count, -1, *x.shape[1:]).swapaxes(0, 1), (first, inputs))
    by_time = jax.lax.scan(step, carry, rows)[1]
    return trees.join_time(trees.each(lambda x: x.swapaxes(0, 1), by_time))
