"""JAX's operations in ONNX's terms. An axis is one further on there, behind the batch axis."""

import functools
import math
import string
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import export

from rlrun.inference.onnx.graph import Graph, Operand, Rule, Value, cannot_export, integers

ELEMENTWISE = {
    "add": "Add",
    "add_any": "Add",
    "sub": "Sub",
    "mul": "Mul",
    "div": "Div",
    "pow": "Pow",
    "neg": "Neg",
    "abs": "Abs",
    "sign": "Sign",
    "max": "Max",
    "min": "Min",
    "sqrt": "Sqrt",
    "exp": "Exp",
    "log": "Log",
    "tanh": "Tanh",
    "logistic": "Sigmoid",
    "asinh": "Asinh",
    "sinh": "Sinh",
    "atan": "Atan",
    "erf": "Erf",
    "sin": "Sin",
    "cos": "Cos",
    "floor": "Floor",
    "ceil": "Ceil",
    "eq": "Equal",
    "lt": "Less",
    "le": "LessOrEqual",
    "gt": "Greater",
    "ge": "GreaterOrEqual",
    "and": "And",
    "or": "Or",
    "xor": "Xor",
    "not": "Not",
}
REDUCTIONS = {"sum": "Sum", "prod": "Prod", "max": "Max", "min": "Min", "or": "Max", "and": "Min"}

COMPOSED: dict[str, Any] = {
    "ne": lambda x, y: ~(x == y),
    "square": lambda x: x * x,
    "rsqrt": lambda x, **_: 1 / jnp.sqrt(x),
    "log1p": lambda x, **_: jnp.log(1 + x),
    "expm1": lambda x, **_: jnp.exp(x) - 1,
    "erfc": lambda x: 1 - jax.lax.erf(x),
    "is_finite": lambda x: jnp.abs(x) < jnp.inf,
    "clamp": lambda low, x, high: jnp.minimum(jnp.maximum(x, low), high),
    "integer_pow": lambda x, y: (
        math.prod([x] * abs(y)) if y > 0 else 1 / math.prod([x] * -y, start=x * 0 + 1)
    ),
    "rev": lambda x, dimensions: x.ravel()[np.flip(np.arange(x.size).reshape(x.shape), dimensions)],
    "stack": lambda *xs, axis: jnp.concatenate([jnp.expand_dims(x, axis) for x in xs], axis),
}
"""Operations that are written in terms of others."""


def _elementwise(kind: str, graph: Graph, result: Any, *operands: Operand, **fixed: Any) -> str:
    if kind in ("And", "Or", "Xor", "Not") and result.dtype != bool:
        raise cannot_export("works on the bits of integers")
    return graph.node(kind, *(_with_rank(graph, x, result.ndim) for x in operands))


def _with_rank(graph: Graph, operand: Operand, rank: int) -> Operand | str:
    """ONNX aligns the last axes, and would take a scalar's batch axis for one of those."""
    is_scalar = isinstance(operand, Value) and len(operand.shape) < rank
    return graph.reshape(operand, [1] * rank) if is_scalar else operand


def _composed(
    function: Any, graph: Graph, result: Any, *operands: Operand, **parameters: Any
) -> Any:
    return graph.call(functools.partial(function, **parameters), *operands)


def _remainder(graph: Graph, result: Any, *operands: Operand) -> str:
    return graph.node("Mod", *(_with_rank(graph, x, result.ndim) for x in operands), fmod=1)


def _select(graph: Graph, result: Any, which: Operand, *cases: Operand) -> Any:
    if which.dtype != bool:
        raise cannot_export("selects among more than two cases")
    if result.dtype == bool:  # onnxruntime has no Where for these.
        return graph.call(lambda on, no, yes: (on & yes) | (~on & no), which, *cases)
    return _elementwise("Where", graph, result, which, *cases[::-1])


def _reshape(graph: Graph, result: Any, x: Value, **parameters: Any) -> str:
    return graph.reshape(x, result.shape)


def _broadcast(graph: Graph, result: Any, x: Value, *, broadcast_dimensions: Any, **_: Any) -> str:
    sizes = dict(zip(broadcast_dimensions, x.shape, strict=True))
    aligned = graph.reshape(x, [sizes.get(axis, 1) for axis in range(result.ndim)])
    return graph.node("Expand", aligned, graph.integers([1, *result.shape]))


def _transpose(graph: Graph, result: Any, x: Value, *, permutation: Any) -> str:
    return graph.node("Transpose", x, perm=[0, *(axis + 1 for axis in permutation)])


def _concatenate(graph: Graph, result: Any, *parts: Operand, dimension: int) -> str:
    like = next(part for part in parts if isinstance(part, Value))
    return graph.node("Concat", *(graph.batched(x, like) for x in parts), axis=dimension + 1)


def _slice(graph: Graph, result: Any, x: Value, **parameters: Any) -> str:
    axes = range(1, result.ndim + 1)
    starts, ends = parameters["start_indices"], parameters["limit_indices"]
    strides = parameters["strides"] or [1] * result.ndim
    return graph.node("Slice", x, *map(graph.integers, (starts, ends, axes, strides)))


def _dynamic_slice(graph: Graph, result: Any, x: Operand, *starts: Operand, **_: Any) -> Any:
    first = np.ravel_multi_index(np.indices(result.shape), x.shape)
    room, strides = np.subtract(x.shape, result.shape), _strides(x.shape)

    def places(*starts: Any) -> Any:
        return first + sum(jnp.clip(at, 0, room[n]) * strides[n] for n, at in enumerate(starts))

    return _take(graph, result, x, graph.call(places, *starts))


def _gather(graph: Graph, result: Any, x: Operand, indices: Operand, **parameters: Any) -> str:
    """What it reads with all indices 0, moved on by the indices."""
    numbers, sizes = parameters["dimension_numbers"], parameters["slice_sizes"]
    if any(map(export.is_symbolic_dim, x.shape)):  # JAX then writes a plain slice so.
        if isinstance(indices, Value) or indices.ndim != 1:
            raise cannot_export("gathers from an array of a set's size")
        at = dict(zip(numbers.start_index_map, indices.tolist(), strict=True))
        starts = [at.get(axis, 0) for axis in range(len(sizes))]
        ends = [start + size for start, size in zip(starts, sizes, strict=True)]
        return graph.reshape(graph.call(lambda x: jax.lax.slice(x, starts, ends), x), result.shape)
    every_place = np.arange(math.prod(x.shape), dtype=np.int32).reshape(x.shape)
    zeros = np.zeros(indices.shape, np.int32)
    first = np.asarray(jax.lax.gather(every_place, zeros, numbers, sizes, mode="clip"))
    axes = list(numbers.start_index_map)
    room, strides = np.subtract(x.shape, sizes)[axes], _strides(x.shape)[axes]

    def places(indices: Any) -> Any:
        moves = (jnp.clip(indices.astype(jnp.int32), 0, room) * strides).sum(axis=-1)
        return first + jnp.expand_dims(moves, numbers.offset_dims)

    return _take(graph, result, x, graph.call(places, indices))


def _strides(shape: tuple[int, ...]) -> Any:
    return np.array([math.prod(shape[axis + 1 :]) for axis in range(len(shape))], np.int32)


def _take(graph: Graph, result: Any, x: Operand, places: Operand) -> str:
    """The entries of the flattened `x` at `places`."""
    if not isinstance(x, Value):
        return graph.node("Gather", x.ravel(), places)
    flat = graph.reshape(x, [math.prod(x.shape)])
    if not isinstance(places, Value):
        return graph.node("Gather", flat, places, axis=1)
    taken = graph.node("GatherElements", flat, graph.reshape(places, [result.size]), axis=1)
    return graph.reshape(taken, result.shape)


def _pad(graph: Graph, result: Any, x: Operand, fill: Operand, *, padding_config: Any) -> str:
    before, after, between = zip(*padding_config, strict=True)
    if any(between) or isinstance(fill, Value):
        raise cannot_export("pads between entries, or with a value that it computes")
    numbers, fill = (
        (graph.cast(x, np.int32), fill.astype(np.int32)) if x.dtype == bool else (x, fill)
    )
    padded = graph.node("Pad", numbers, graph.integers([0, *before, 0, *after]), fill)
    return graph.cast(padded, result.dtype)


def _iota(graph: Graph, result: Any, *, dimension: int, **_: Any) -> str:
    count = graph.node("Squeeze", graph.integers([result.shape[dimension]]))
    steps = graph.node("Range", np.array(0), count, np.array(1))
    shape = (size if axis == dimension else 1 for axis, size in enumerate(result.shape))
    return _for_each_row(graph, result, graph.node("Reshape", steps, graph.integers([1, *shape])))


def _size(graph: Graph, result: Any, *, dim: Any) -> str:
    return _for_each_row(graph, result, graph.integers([dim]))


def _for_each_row(graph: Graph, result: Any, integer: Operand | str) -> str:
    count = graph.node("Shape", graph.any_input, end=1)
    shape = graph.node("Concat", count, graph.integers(result.shape), axis=0)
    return graph.cast(graph.node("Expand", integer, shape), result.dtype)


def _reduce(kind: str, graph: Graph, result: Any, x: Value, *, axes: Any, **_: Any) -> str:
    numbers = graph.cast(x, np.int32) if x.dtype == bool else x
    axes = integers(axis + 1 for axis in axes)
    reduced = graph.node(f"Reduce{kind}", numbers, axes, keepdims=0, noop_with_empty_axes=1)
    return graph.cast(reduced, result.dtype)


def _arg(kind: str, graph: Graph, result: Any, x: Value, *, axes: Any, **_: Any) -> str:
    numbers = graph.cast(x, np.int32) if x.dtype == bool else x
    return graph.cast(graph.node(kind, numbers, axis=axes[0] + 1, keepdims=0), result.dtype)


def _cumsum(graph: Graph, result: Any, x: Value, *, axis: int, reverse: bool) -> str:
    return graph.node("CumSum", x, np.array(axis + 1), reverse=int(reverse))


def _dot(graph: Graph, result: Any, x: Operand, y: Operand, **parameters: Any) -> str:
    contracted, shared = parameters["dimension_numbers"]
    is_dense = not isinstance(y, Value) and y.ndim == 2 and not shared[0]
    if is_dense and tuple(map(tuple, contracted)) == ((len(x.shape) - 1,), (0,)):
        return graph.node("MatMul", x, y)
    letters = iter(string.ascii_lowercase[1:])
    left, right = ([next(letters) for _ in operand.shape] for operand in (x, y))
    for ours, theirs in (*zip(*contracted, strict=True), *zip(*shared, strict=True)):
        right[theirs] = left[ours]
    kept = [left[axis] for axis in shared[0]] + [n for n in left if n not in right]
    kept += [n for n in right if n not in left]
    terms = (
        ("a" if isinstance(z, Value) else "") + "".join(axes) for z, axes in ((x, left), (y, right))
    )
    return graph.node("Einsum", x, y, equation=f"{','.join(terms)}->a{''.join(kept)}")


def _convolve(graph: Graph, result: Any, x: Operand, kernel: Operand, **parameters: Any) -> str:
    if isinstance(kernel, Value) or set(parameters["lhs_dilation"]) != {1}:
        raise cannot_export("has a transposed convolution, or one whose kernel it computes")
    of_input, of_kernel, of_result = parameters["dimension_numbers"]
    convolve = functools.partial(
        graph.node,
        "Conv",
        strides=parameters["window_strides"],
        pads=np.transpose(parameters["padding"]).ravel().tolist(),
        dilations=parameters["rhs_dilation"],
        group=parameters["feature_group_count"],
    )
    images = _as_images(graph, x, of_input)
    return _from_images(graph, convolve(images, kernel.transpose(of_kernel)), result, of_result)


def _pool(is_sum: bool, graph: Graph, result: Any, x: Value, **parameters: Any) -> str:
    window, strides = parameters["window_dimensions"], parameters["window_strides"]
    padding, axes = parameters["padding"], range(len(window))
    sides = [n for n in axes if (window[n], strides[n], tuple(padding[n])) != (1, 1, (0, 0))]
    others = [n for n in axes if n not in sides]
    dilations = {*parameters["base_dilation"], *parameters["window_dilation"]}
    if len(others) != 2 or dilations != {1}:
        raise cannot_export("pools in another way than over the sides of an image")
    pooled = graph.node(
        "AveragePool" if is_sum else "MaxPool",
        _as_images(graph, x, others + sides),
        kernel_shape=[window[n] for n in sides],
        strides=[strides[n] for n in sides],
        pads=[padding[n][end] for end in (0, 1) for n in sides],
        count_include_pad=1 if is_sum else None,
    )
    if is_sum:
        pooled = graph.node("Mul", pooled, np.array(math.prod(window), result.dtype))
    return _from_images(graph, pooled, result, others + sides)


def _as_images(graph: Graph, x: Operand, order: Any) -> str:
    """`order` names the axes of `x` that are its images, its channels and then its sides."""
    moved = graph.node("Transpose", x, perm=[0, *(axis + 1 for axis in order)])
    return graph.node("Reshape", moved, integers([-1, *(x.shape[axis] for axis in order[1:])]))


def _from_images(graph: Graph, images: str, result: Any, order: Any) -> str:
    split = graph.node("Reshape", images, integers([-1, *(result.shape[axis] for axis in order)]))
    return graph.node("Transpose", split, perm=[0, *(np.argsort(order) + 1).tolist()])


RULES: dict[str, Rule] = {
    **{name: functools.partial(_elementwise, kind) for name, kind in ELEMENTWISE.items()},
    **{name: functools.partial(_composed, function) for name, function in COMPOSED.items()},
    **{f"reduce_{name}": functools.partial(_reduce, kind) for name, kind in REDUCTIONS.items()},
    "argmax": functools.partial(_arg, "ArgMax"),
    "argmin": functools.partial(_arg, "ArgMin"),
    "broadcast_in_dim": _broadcast,
    "concatenate": _concatenate,
    "conv_general_dilated": _convolve,
    "convert_element_type": lambda graph, result, x, **_: graph.cast(x, result.dtype),
    "cumsum": _cumsum,
    "dim_as_value": _size,
    "iota": _iota,
    "dot_general": _dot,
    "dynamic_slice": _dynamic_slice,
    "gather": _gather,
    "pad": _pad,
    "reduce_window_max": functools.partial(_pool, False),
    "reduce_window_sum": functools.partial(_pool, True),
    "rem": _remainder,
    "reshape": _reshape,
    "select_n": _select,
    "slice": _slice,
    "squeeze": _reshape,
    "transpose": _transpose,
}
