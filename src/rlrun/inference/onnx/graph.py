"""An ONNX graph under construction, and the walk over a jaxpr that builds it.

The jaxpr is traced for one observation. Whatever depends on the inputs then gets a leading batch
axis of any length, and all else is computed here and stored as a constant.
"""

import ast
import functools
import itertools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import export
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from rlrun.core.errors import NotExportable
from rlrun.core.trees import is_key


class Value(NamedTuple):
    """A tensor of the graph. Its `shape` leaves out the batch axis."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


Operand = Value | NDArray[Any]

Rule = Callable[..., str | Value]
"""From the graph, the result's shape and dtype, the operands and the parameters to the result."""

INNER_PROGRAMS = {
    "jit": "jaxpr",
    "closed_call": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
    "remat2": "jaxpr",
    "checkpoint": "jaxpr",
}
SYMBOLIC = {"Add": "Add", "Sub": "Sub", "Mult": "Mul", "max": "Max", "min": "Min"}
UNCHANGED = ("stop_gradient", "copy", "optimization_barrier", "name", "sharding_constraint")


class Graph:
    def __init__(self, rules: Mapping[str, Rule]) -> None:
        self.rules, self.nodes, self.constants = rules, list[Any](), list[Any]()
        self.numbers = itertools.count()
        self.symbols: dict[str, str] = {}
        """For each symbol that stands for a number of rows, a tensor that holds it."""
        self.any_input: Any = None

    def integers(self, values: Iterable[Any]) -> NDArray[np.int64] | str:
        """A vector of sizes, of which some may be expressions of the `symbols`."""
        values = list(values)
        if not any(map(export.is_symbolic_dim, values)):
            return integers(values)
        terms = (self._evaluate(ast.parse(_as_python(each), mode="eval").body) for each in values)
        return self.node("Concat", *terms, axis=0)

    def _evaluate(self, term: Any) -> Operand | str:
        if isinstance(term, ast.Name):
            return self.symbols[term.id]
        if isinstance(term, ast.Constant):
            return integers([term.value])
        if isinstance(term, ast.UnaryOp):
            return self.node("Neg", self._evaluate(term.operand))
        if isinstance(term, ast.Call):
            return self.node(SYMBOLIC[ast.unparse(term.func)], *map(self._evaluate, term.args))
        operands = map(self._evaluate, (term.left, term.right))
        return self.node(SYMBOLIC[type(term.op).__name__], *operands)

    def node(self, kind: str, *inputs: Operand | str, output: str = "", **attributes: Any) -> str:
        output = output or f"{kind}:{next(self.numbers)}"
        names = [self._name(operand) for operand in inputs]
        self.nodes.append(helper.make_node(kind, names, [output], **attributes))
        return output

    def cast(self, operand: Operand | str, dtype: Any) -> str:
        return self.node("Cast", operand, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def reshape(self, operand: Operand | str, shape: Sequence[int]) -> str:
        """The batch axis is kept."""
        return self.node("Reshape", operand, self.integers([0, *shape]))

    def batched(self, operand: Operand, like: Value) -> Operand | str:
        """With a batch axis as long as that of `like`, for an operation that does not broadcast."""
        if isinstance(operand, Value):
            return operand
        count = self.node("Shape", like, end=1)
        shape = self.node("Concat", count, integers(operand.shape), axis=0)
        return self.node("Expand", operand, shape)

    def call(self, function: Callable[..., Any], *operands: Operand) -> Any:
        """Translate a JAX function of the operands."""
        shapes = (jax.ShapeDtypeStruct(x.shape, x.dtype) for x in operands)
        jaxpr, results = jax.make_jaxpr(function, return_shape=True)(*shapes)
        return jax.tree.unflatten(jax.tree.structure(results), self._run(jaxpr, operands))

    def _name(self, operand: Operand | str) -> str:
        if isinstance(operand, Value | str):
            return operand if isinstance(operand, str) else operand.name
        name = f"constant:{next(self.numbers)}"
        self.constants.append(numpy_helper.from_array(np.asarray(operand), name))
        return name

    def _run(self, program: Any, operands: Sequence[Operand]) -> list[Operand]:
        closed = program if isinstance(program, ClosedJaxpr) else ClosedJaxpr(program, ())
        jaxpr = closed.jaxpr
        known = dict(
            zip((*jaxpr.constvars, *jaxpr.invars), (*closed.consts, *operands), strict=True)
        )

        def read(var: Any) -> Operand:
            value = var.val if isinstance(var, Literal) else known[var]
            return (
                value
                if isinstance(value, Value) or is_key(var.aval)
                else np.asarray(value, var.aval.dtype)
            )

        for equation in jaxpr.eqns:
            results = self._apply(equation, [read(var) for var in equation.invars])
            known |= zip(equation.outvars, results, strict=True)
        return [read(var) for var in jaxpr.outvars]

    def _apply(self, equation: JaxprEqn, operands: list[Operand]) -> Sequence[Operand]:
        primitive, parameters = equation.primitive, equation.params
        name = primitive.name
        if name in INNER_PROGRAMS:
            return self._run(parameters[INNER_PROGRAMS[name]], operands)
        if name in UNCHANGED:
            return operands
        if name == "platform_index":  # The last branch is the one for any platform.
            return [np.array(len(parameters["platforms"]) - 1)]
        if name == "cond" and not isinstance(operands[0], Value):
            return self._run(parameters["branches"][int(operands[0])], operands[1:])
        is_constant = not any(isinstance(x, Value) for x in operands)
        sizes = (size for var in equation.outvars for size in getattr(var.aval, "shape", ()))
        if is_constant and (name == "dim_as_value" or any(map(export.is_symbolic_dim, sizes))):
            first = (
                Value(str(self.batched(x, self.any_input)), x.shape, x.dtype) for x in operands[:1]
            )
            operands = [*first, *operands[1:]]
        elif is_constant and not equation.effects:
            results = primitive.bind(*operands, **parameters)
            return results if primitive.multiple_results else [results]
        if name == "split":
            ends, axis = np.cumsum(parameters["sizes"]).tolist(), parameters["axis"]
            cut = functools.partial(jax.lax.slice_in_dim, axis=axis)
            return [
                self.call(functools.partial(cut, start_index=start, limit_index=end), *operands)
                for start, end in itertools.pairwise([0, *ends])
            ]
        if name == "unstack":
            take = functools.partial(jax.lax.index_in_dim, axis=parameters["axis"], keepdims=False)
            places = range(len(equation.outvars))
            return [self.call(functools.partial(take, index=n), *operands) for n in places]
        if name not in self.rules:
            raise cannot_export(f"uses JAX's operation '{name}'")
        wanted: Any = equation.outvars[0].aval
        result = self.rules[name](self, wanted, *operands, **parameters)
        return [Value(result, wanted.shape, wanted.dtype) if isinstance(result, str) else result]


def _as_python(size: Any) -> str:
    return re.sub(r"(\w+)\^(\d+)", lambda m: "*".join([m[1]] * int(m[2])), str(size))


def integers(values: Any) -> NDArray[np.int64]:
    return np.array(list(values), np.int64)


def cannot_export(what: str) -> NotExportable:
    return NotExportable(f"This agent cannot be exported: its network or its policy {what}.")
