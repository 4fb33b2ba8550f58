"""The ONNX model of an agent: from the env's own observation and mask to the env's own action."""

import itertools
import json
import math
from importlib.metadata import version
from typing import Any, NamedTuple

import jax.numpy as jnp
import msgspec
import numpy as np
import onnx
from jax import export, lax
from jax.flatten_util import ravel_pytree
from numpy.typing import NDArray
from onnx import helper

from rlrun.actor import Deployed
from rlrun.agent import Agent
from rlrun.core.errors import UsageError, user_code
from rlrun.core.types import Obs
from rlrun.inference.inputs import critic_only
from rlrun.inference.onnx.graph import Graph, Operand, Value, integers
from rlrun.inference.onnx.operations import RULES
from rlrun.spaces.entities import is_among, resized
from rlrun.spaces.kinds import Choices, Continuous, Factored, Joint, arrays_of, map_arrays, pick
from rlrun.spaces.leaves import AGENTS, Leaf
from rlrun.spaces.pointers import stacked
from rlrun.spaces.sets import ROWS, Sizes, resize
from rlrun.spaces.signature import Spaces

OPSET, IR_VERSION = 18, 8
"""Those of onnxruntime 1.14, so that older runtimes read the file too."""


class Port(NamedTuple):
    """An input or an output. Its `shape` leaves out the batch axis, and names any of free size."""

    name: str
    shape: tuple[Any, ...]
    dtype: np.dtype[Any]
    columns: tuple[str, ...] = ()
    """The name of each flat entry, if the agent knows them."""

    def __str__(self) -> str:
        form = f"{self.name} {self.dtype}[{', '.join(map(str, ['batch', *self.shape]))}]"
        return f"{form} ({', '.join(self.columns)})" if self.columns else form


def acting_leaves(agent: Agent) -> list[Leaf]:
    """The arrays of the observation that acting reads. A team's global state is for training."""
    spaces = agent.spaces
    own = [leaf for leaf in spaces.leaves if not spaces.agents or leaf.path[0] == AGENTS]
    return [leaf for leaf in own if not is_among(leaf, critic_only(agent))]


def inputs_of(agent: Agent) -> list[Port]:
    """One for each array of the observation, then the mask, and then those of a memory."""
    spaces, ports = agent.spaces, []
    axes = spaces.size_names
    for leaf in acting_leaves(agent):
        path, suffix, shape = leaf.path[bool(spaces.agents) :], "", leaf.space.shape
        if leaf in spaces.ragged:
            path, suffix = path[:-1], str(path[-1]).removeprefix(ROWS)
        # Flags come as Gymnasium's MultiBinary gives them.
        dtype = np.dtype("int8" if leaf.space.dtype == "bool" else leaf.space.dtype)
        sizes = (f"{axes[leaf]}_count", *shape[1:]) if leaf in axes else shape
        ports.append(Port(_name("obs", path, bare=True) + suffix, sizes, dtype, leaf.space.names))
    if spaces.masked:
        ports.append(
            Port("mask", ("choices" if spaces.picked else spaces.mask_size,), np.dtype(bool))
        )
    if carry := agent.initial_carry(1):
        ports.append(Port("state", ravel_pytree(carry)[0].shape, np.dtype(np.float32)))
    if agent.reads_reward:
        ports.append(Port("reward", (), np.dtype(np.float32)))
    own = len(acting_leaves(agent))
    taken = ["action", *(["next_state"] if carry else []), *(port.name for port in ports[own:])]
    ports[:own] = [p._replace(name=f"obs.{p.name}") if p.name in taken else p for p in ports[:own]]
    if len({port.name for port in ports}) < len(ports):
        raise UsageError(f"Two parts of {spaces.obs} would have the same name in the file.")
    return ports


def outputs_of(agent: Agent) -> list[Port]:
    """`action`, or one for each array of a Dict or Tuple action, and then any `next_state`."""
    ports = [
        Port(_name("action", path), space.shape, np.dtype(space.dtype), space.names)
        for path, space in arrays_of(agent.spaces.unshaped().action)
    ]
    states = [port for port in inputs_of(agent) if port.name == "state" and agent.recurrence]
    if mixes_moves(agent):
        ports.append(
            Port("probabilities", (int(agent.spaces.choices.sum()),), np.dtype(np.float32))
        )
    return ports + [port._replace(name="next_state") for port in states]


def mixes_moves(agent: Agent) -> bool:
    """A player of a game may have to draw its move, which the file leaves to its caller."""
    spaces = agent.spaces
    return bool(spaces.players and spaces.discrete_dims and not spaces.picked)


def action_arrays(spaces: Spaces, action: Any) -> list[Any]:
    """The arrays of an env's action, in the order of the outputs."""
    return [pick(action, path) for path, _ in arrays_of(spaces.action)]


def build_model(agent: Agent, deployed: Deployed) -> onnx.ModelProto:
    spaces, graph = agent.spaces, Graph(RULES)
    inputs, outputs = inputs_of(agent), outputs_of(agent)
    # The file's state is the carry less the first one, so that zeros start an episode.
    initial, as_carry = ravel_pytree(agent.initial_carry(1))

    leaves = acting_leaves(agent)
    sizes = _symbolic_sizes(graph, spaces, dict(zip(leaves, inputs, strict=False)))
    # One more row of padding, since ONNX cannot reshape or reduce an empty array.
    is_masked = {name: bool(mask) for each in spaces.sets for _, name, mask in each.leaves()}
    given, padded = (
        resized(spaces, {name: size + extra * is_masked[name] for name, size in sizes.items()})
        for extra in (0, 1)
    )
    shapes, full_shapes = ({x.path: x.space.shape for x in y.leaves} for y in (given, padded))

    def encoded(leaf: Leaf, array: Any) -> Any:
        if leaf not in spaces.row_masks:
            return _from_zero(leaf.space).encode(array[None], jnp)
        return resize(array, 0, full_shapes[leaf.path][0])[None]

    def act(*arrays: Any) -> list[Any]:
        read = {leaf: encoded(leaf, array) for leaf, array in zip(leaves, arrays, strict=False)}
        value = spaces.build(lambda leaf: read.get(leaf, leaf.space.blank()[None]))
        rest = list(arrays[len(read) :])
        mask = _mask(spaces, given, padded, rest.pop(0))[None] if spaces.masked else None
        carry = as_carry(rest.pop(0) + initial) if rest else None
        carry = agent.with_reward(carry, rest[0][None]) if rest else carry
        chances = []
        if mixes_moves(agent):
            chances.append(
                agent.probabilities(deployed, carry, Obs(value, mask))[0][spaces.choices]
            )
        action, carry = agent.step(deployed, carry, Obs(value, mask))
        decoded = map_arrays(_from_zero, padded.action).decode(action[0], jnp)
        state = [ravel_pytree(carry)[0] - initial] if carry else []
        return [*action_arrays(spaces, decoded), *chances, *state]

    ports = dict(zip(leaves, inputs, strict=False))
    masks = {leaf: ports.get(mask) for leaf, mask in spaces.row_masks.items() if mask}
    operands = [
        _read(graph, port._replace(shape=shapes[x.path]), x.space, masks.get(x))
        for x, port in ports.items()
    ]
    for port in inputs[len(leaves) :]:
        shape = (sum(given.masked_action.sizes),) if port.name == "mask" else port.shape
        operands.append(_read(graph, port._replace(shape=shape), None, None))
    graph.any_input = operands[0]
    with user_code("Tracing the agent"):
        results = graph.call(act, *operands)
    declared = [space for _, space in arrays_of(spaces.unshaped().action)]
    for port, result, space in itertools.zip_longest(outputs, results, declared):
        _write(graph, port, space, graph.batched(result, operands[0]))
    takes, gives = ([_declared(port) for port in each] for each in (inputs, outputs))
    model = helper.make_model(
        helper.make_graph(graph.nodes, "agent", takes, gives, graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="rlrun",
        producer_version=version("rlrun"),
        doc_string=str(spaces),
    )
    if columns := {port.name: port.columns for port in (*inputs, *outputs) if port.columns}:
        helper.set_model_props(model, {"columns": json.dumps(columns, ensure_ascii=False)})
    return model


def _symbolic_sizes(graph: Graph, spaces: Spaces, ports: dict[Leaf, Port]) -> Sizes:
    sources = {name: ports[leaf].name for leaf, name in spaces.size_names.items() if leaf in ports}
    for number, port in enumerate(sources.values()):
        graph.symbols[f"n{number}"] = graph.node("Shape", port, start=1, end=2)
    symbols: Any = export.symbolic_shape(",".join(graph.symbols)) if sources else ()
    return dict(zip(sources, symbols, strict=True))


def _mask(spaces: Spaces, given: Spaces, padded: Spaces, flat: Any) -> Any:
    """`[dim, choice]`. A pointer's part of `flat` is as long as its set."""
    if not spaces.picked:
        return spaces.encode_mask(flat, jnp)
    arrays, start = list[Any](), 0
    for dim, axes in enumerate(given.axes):
        shape = tuple(axis.size for axis in axes)
        if dim >= len(given.masked_action.sizes):  # The levels of `env.action_bins`.
            arrays.append(np.ones(shape, bool))
            continue
        part = lax.slice_in_dim(flat, start, start := start + math.prod(shape))
        arrays.append(part.reshape(shape) != 0)
    return stacked(arrays, [tuple(axis.size for axis in axes) for axes in padded.axes])


def _read(graph: Graph, port: Port, space: Any, row_mask: Port | None) -> Value:
    """An input as JAX gets it: a choice as a zero-based int32, and all else as float32."""
    if isinstance(space, Choices):
        index = graph.node("Sub", graph.cast(port.name, np.int64), _starts(space))
        return Value(graph.cast(index, np.int32), port.shape, np.dtype(np.int32))
    name = graph.cast(port.name, np.float32)
    if port.dtype.kind == "f":
        if row_mask:  # Its padding may hold anything.
            is_real = graph.cast(row_mask.name, bool)
            for axis in range(2, len(port.shape) + 1):
                is_real = graph.node("Unsqueeze", is_real, integers([axis]))
            name = graph.node("Where", is_real, name, np.zeros((), np.float32))
        name = _refusing_non_finite(graph, name, port.name)
    return Value(name, port.shape, np.dtype(np.float32))


def _refusing_non_finite(graph: Graph, values: str, port: str) -> str:
    """ONNX has no assertion, but an index out of bounds is an error, which names its node."""
    is_finite = graph.node("Less", graph.node("Abs", values), np.array(np.inf, np.float32))
    index = graph.cast(graph.node("Not", is_finite), np.int32)
    message = f"The input {port} holds NaN or infinity"
    zeros = graph.node("Gather", np.zeros(1, np.float32), index, name=message)
    return graph.node("Add", values, zeros)


def _write(graph: Graph, port: Port, space: Any, result: Operand | str) -> None:
    if isinstance(space, Choices):
        result = graph.node("Add", graph.cast(result, np.int64), _starts(space))
    result = graph.cast(result, port.dtype)
    if isinstance(space, Continuous):
        # Again in the env's own dtype, in which a bound may lie between two float32s.
        low, high = (np.reshape(b, port.shape).astype(port.dtype) for b in (space.low, space.high))
        result = graph.node("Min", graph.node("Max", result, low), high)
    graph.node("Identity", result, output=port.name)


def _starts(space: Choices) -> NDArray[np.int64]:
    return integers(space.starts).reshape(space.shape)


def _from_zero(space: Any) -> Any:
    """Without its starts, which the graph applies itself, as JAX has no 64-bit integers."""
    if isinstance(space, Factored):
        return msgspec.structs.replace(space, discrete=_from_zero(space.discrete))
    if isinstance(space, Joint):
        return Joint(_from_zero(space.declared))
    if isinstance(space, Choices):
        return msgspec.structs.replace(space, starts=(0,) * len(space.starts))
    return space


def _declared(port: Port) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(port.dtype)
    return helper.make_tensor_value_info(
        port.name, kind, ["batch", *port.shape], ", ".join(port.columns)
    )


def _name(whole: str, path: tuple[str | int, ...], bare: bool = False) -> str:
    """With `bare`, a Dict's key needs no prefix."""
    has_own_name = bare and path and isinstance(path[0], str) and path[0]
    return ".".join(map(str, path if has_own_name else (whole, *path)))
