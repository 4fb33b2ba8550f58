"""The ONNX model of an agent: from the env's own observation and mask to the env's own action."""

import itertools
import json
from importlib.metadata import version
from typing import Any, NamedTuple

import jax.numpy as jnp
import msgspec
import numpy as np
import onnx
from jax.flatten_util import ravel_pytree
from numpy.typing import NDArray
from onnx import helper

from rlrun.actor import Deployed
from rlrun.agent import Agent
from rlrun.core.errors import UsageError, user_code
from rlrun.core.types import Obs
from rlrun.inference.onnx.graph import Graph, Operand, Value, integers
from rlrun.inference.onnx.operations import RULES
from rlrun.spaces.kinds import Choices, Continuous, Factored, arrays_of, map_arrays, pick
from rlrun.spaces.signature import AGENTS, Leaf, Spaces

OPSET, IR_VERSION = 18, 8
"""Those of onnxruntime 1.14, so that older runtimes read the file too."""


class Port(NamedTuple):
    """An input or an output. Its `shape` leaves out the batch axis."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    columns: tuple[str, ...] = ()
    """The name of each flat entry, if the agent knows them."""

    def __str__(self) -> str:
        form = f"{self.name} {self.dtype}[{', '.join(map(str, ['batch', *self.shape]))}]"
        return f"{form} ({', '.join(self.columns)})" if self.columns else form


def acting_leaves(spaces: Spaces) -> list[Leaf]:
    """The arrays of the observation that acting reads. A team's global state is for training."""
    return [leaf for leaf in spaces.leaves if not spaces.agents or leaf.path[0] == AGENTS]


def inputs_of(agent: Agent) -> list[Port]:
    """One for each array of the observation, then the mask, and then those of a memory."""
    spaces, ports = agent.spaces, []
    for leaf in acting_leaves(spaces):
        path = leaf.path[bool(spaces.agents) :]
        # Flags come as Gymnasium's MultiBinary gives them.
        dtype = np.dtype("int8" if leaf.space.dtype == "bool" else leaf.space.dtype)
        ports.append(Port(_name("obs", path, bare=True), leaf.space.shape, dtype, leaf.space.names))
    if spaces.masked:
        ports.append(Port("mask", (sum(spaces.unshaped().action.sizes),), np.dtype(bool)))
    if carry := agent.initial_carry(1):
        ports.append(Port("state", ravel_pytree(carry)[0].shape, np.dtype(np.float32)))
    if agent.reads_reward:
        ports.append(Port("reward", (), np.dtype(np.float32)))
    own = len(acting_leaves(spaces))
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
    return ports + [port._replace(name="next_state") for port in states]


def action_arrays(spaces: Spaces, action: Any) -> list[Any]:
    """The arrays of an env's action, in the order of the outputs."""
    return [pick(action, path) for path, _ in arrays_of(spaces.action)]


def build_model(agent: Agent, deployed: Deployed) -> onnx.ModelProto:
    spaces, graph = agent.spaces, Graph(RULES)
    inputs, outputs = inputs_of(agent), outputs_of(agent)
    # The file's state is the carry less the first one, so that zeros start an episode.
    initial, as_carry = ravel_pytree(agent.initial_carry(1))

    def act(*arrays: Any) -> list[Any]:
        given = dict(zip(acting_leaves(spaces), arrays, strict=False))
        encoded = {leaf: _from_zero(leaf.space).encode(x[None], jnp) for leaf, x in given.items()}
        value = spaces.build(lambda leaf: encoded.get(leaf, leaf.space.blank()[None]))
        rest = list(arrays[len(given) :])
        mask = spaces.encode_mask(rest.pop(0)[None], jnp) if spaces.masked else None
        carry = as_carry(rest.pop(0) + initial) if rest else None
        carry = agent.with_reward(carry, rest[0][None]) if rest else carry
        action, carry = agent.step(deployed, carry, Obs(value, mask))
        decoded = map_arrays(_from_zero, spaces.action).decode(action[0], jnp)
        state = [ravel_pytree(carry)[0] - initial] if carry else []
        return [*action_arrays(spaces, decoded), *state]

    observed = [leaf.space for leaf in acting_leaves(spaces)]
    operands = [_read(graph, *each) for each in itertools.zip_longest(inputs, observed)]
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


def _read(graph: Graph, port: Port, space: Any) -> Value:
    """An input as JAX gets it: a choice as a zero-based int32, and all else as float32."""
    if isinstance(space, Choices):
        index = graph.node("Sub", graph.cast(port.name, np.int64), _starts(space))
        return Value(graph.cast(index, np.int32), port.shape, np.dtype(np.int32))
    name = graph.cast(port.name, np.float32)
    if port.dtype.kind == "f":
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
