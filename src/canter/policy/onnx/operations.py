"""JAX's primitives in ONNX's terms. Axis n of a JAX array is axis n + 1 of its value."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from jax import lax

from canter.policy.onnx.graph import Graph, Value, carrier

Rule = Callable[..., Any]  # (graph, step, *operands)


class Unsupported(Exception):
    """This use of a primitive has no translation."""


def _result(step: Any, name: str) -> Value:
    like = step.outvars[0].aval
    return Value(name, like.shape, carrier(like.dtype))


def _is_flag(x: Any) -> bool:
    return x.dtype == bool


def _as_number(graph: Graph, x: Any) -> Any:
    return graph.cast(x, np.int32) if _is_flag(x) else x


# Element by element.


def _lined_up(graph: Graph, step: Any, operands: Any) -> list[Any]:
    """A scalar of each row must not be broadcast along the last axis."""
    ones = (1,) * step.outvars[0].aval.ndim
    return [graph.reshape(x, x.shape or ones) if isinstance(x, Value) else x for x in operands]


def _elementwise(
    operation: str, graph: Graph, step: Any, *operands: Any, **attributes: Any
) -> Value:
    return _result(step, graph.node(operation, *_lined_up(graph, step, operands), **attributes))


def _logical(operation: str, graph: Graph, step: Any, *operands: Any) -> Value:
    if not all(map(_is_flag, operands)):
        raise Unsupported
    return _elementwise(operation, graph, step, *operands)


def _numeric(operation: str, graph: Graph, step: Any, *operands: Any) -> Value:
    """Flags go through it as whole numbers."""
    result = _elementwise(operation, graph, step, *(_as_number(graph, x) for x in operands))
    if _is_flag(result) and operation in ("Max", "Min"):
        return graph.cast(result._replace(dtype=np.dtype(np.int32)), bool)
    return result


def _select(graph: Graph, step: Any, which: Any, *cases: Any) -> Value:
    flags = _is_flag(cases[0])
    which, result, *others = _lined_up(graph, step, (which, *(_as_number(graph, x) for x in cases)))
    for index, case in enumerate(others, 1):
        chosen = which if _is_flag(which) else graph.node("Equal", which, np.int32(index))
        result = graph.node("Where", chosen, case, result)
    value = _result(step, result)
    return graph.cast(value._replace(dtype=np.dtype(np.int32)), bool) if flags else value


def _round(graph: Graph, step: Any, x: Value) -> Value:
    if step.params["rounding_method"] != lax.RoundingMethod.TO_NEAREST_EVEN:
        raise Unsupported
    return _elementwise("Round", graph, step, x)


# Moving elements.


def _reshape(graph: Graph, step: Any, x: Value) -> Value:
    if step.primitive.name == "reshape" and step.params["dimensions"]:
        x = graph.transpose(x, step.params["dimensions"])
    return graph.reshape(x, step.outvars[0].aval.shape)


def _broadcast(graph: Graph, step: Any, x: Value) -> Value:
    shape, kept = step.outvars[0].aval.shape, step.params["broadcast_dimensions"]
    sizes = dict(zip(kept, x.shape, strict=True))
    x = graph.reshape(x, tuple(sizes.get(axis, 1) for axis in range(len(shape))))
    return x if x.shape == shape else _result(step, graph.node("Expand", x, [1, *shape]))


def _slice(graph: Graph, step: Any, x: Value) -> Value:
    starts, ends = (list(step.params[key]) for key in ("start_indices", "limit_indices"))
    axes, strides = list(range(1, len(starts) + 1)), step.params["strides"] or [1] * len(starts)
    return _result(step, graph.node("Slice", x, starts, ends, axes, list(strides)))


def _concatenate(graph: Graph, step: Any, *parts: Any) -> Value:
    rows = [graph.batched(part) for part in parts if math.prod(part.shape)]
    return _result(step, graph.node("Concat", *rows, axis=step.params["dimension"] + 1))


def _take(graph: Graph, step: Any, flat: Any, places: Any) -> Value:
    if not isinstance(flat, Value) or not isinstance(places, Value):
        return _result(step, graph.node("Gather", flat, places, axis=int(isinstance(flat, Value))))
    count = (math.prod(places.shape),)
    name = graph.node("GatherElements", flat, graph.reshape(places, count), axis=1)
    return graph.reshape(Value(name, count, flat.dtype), places.shape)


# Sums and products.


def _reduce(operation: str, graph: Graph, step: Any, x: Value) -> Value:
    number, axes = _as_number(graph, x), [int(axis) + 1 for axis in step.params["axes"]]
    if not axes:
        return x
    if operation == "ReduceSum":  # the only one whose axes are an input
        name = graph.node(operation, number, axes, keepdims=0)
    else:
        name = graph.node(operation, number, axes=axes, keepdims=0)
    return graph.cast(_result(step, name)._replace(dtype=number.dtype), x.dtype)


def _extreme(operation: str, graph: Graph, step: Any, x: Value) -> Value:
    name = graph.node(operation, _as_number(graph, x), axis=step.params["axes"][0] + 1, keepdims=0)
    return graph.cast(_result(step, name)._replace(dtype=np.dtype(np.int64)), np.int32)


def _largest(graph: Graph, step: Any, x: Value) -> list[Value]:
    axis, count = step.params.get("axis", len(x.shape) - 1), step.params["k"]
    values = _result(step, graph.node("TopK", x, [count], axis=axis + 1, results=2))
    places = values._replace(name=f"{values.name}/1", dtype=np.dtype(np.int64))
    return [values, graph.cast(places, np.int32)]


def _running_sum(graph: Graph, step: Any, x: Value) -> Value:
    axis, reverse = np.int32(step.params["axis"] + 1), int(step.params["reverse"])
    return _result(step, graph.node("CumSum", x, axis, reverse=reverse))


def _product(graph: Graph, step: Any, left: Any, right: Any) -> Value:
    summed, shared = step.params["dimension_numbers"]
    like = step.outvars[0].aval

    def as_matrices(side: int, x: Any) -> Any:
        free = [axis for axis in range(len(x.shape)) if axis not in (*summed[side], *shared[side])]
        groups = [free, summed[side]] if side == 0 else [summed[side], free]
        groups = [shared[side], *groups] if shared[side] else groups
        shape = tuple(math.prod(x.shape[axis] for axis in group) for group in groups)
        x = graph.transpose(graph.cast(x, carrier(like.dtype)), [a for g in groups for a in g])
        return graph.reshape(x, shape)

    left, right = as_matrices(0, left), as_matrices(1, right)
    shape = *left.shape[:-1], right.shape[-1]
    product = Value(graph.node("MatMul", left, right), shape, carrier(like.dtype))
    return graph.reshape(product, like.shape)


def _convolution(graph: Graph, step: Any, x: Any, kernel: Any) -> Value:
    given = step.params
    if isinstance(kernel, Value) or {*given["lhs_dilation"], given["batch_group_count"]} != {1}:
        raise Unsupported
    of_input, of_kernel, of_output = given["dimension_numbers"]
    x, shape = graph.transpose(x, of_input), tuple(step.outvars[0].aval.shape[a] for a in of_output)
    convolved = graph.node(
        "Conv",
        graph.node("Reshape", x, [-1, *x.shape[1:]]),
        graph.transpose(kernel, of_kernel),
        strides=given["window_strides"],
        dilations=given["rhs_dilation"],
        pads=[int(pair[side]) for side in (0, 1) for pair in given["padding"]],
        group=given["feature_group_count"],
    )
    result = Value(graph.node("Reshape", convolved, [-1, *shape]), shape, x.dtype)
    return graph.transpose(result, np.argsort(of_output).tolist())


def _each(rule: Rule, names: str | dict[str, str]) -> dict[str, Rule]:
    """Where only names are given, ONNX's has a capital letter."""
    pairs = {name: name.title() for name in names.split()} if isinstance(names, str) else names
    return {name: partial(rule, operation) for name, operation in pairs.items()}


DIRECT: dict[str, Rule] = {
    **_each(_elementwise, "add sub mul div neg abs sign floor ceil sqrt exp log erf pow"),
    **_each(_elementwise, "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"),
    **_each(_elementwise, {"logistic": "Sigmoid", "add_any": "Add"}),
    **_each(_logical, "and or xor not"),
    **_each(_numeric, {"max": "Max", "min": "Min", "eq": "Equal", "lt": "Less", "gt": "Greater"}),
    **_each(_numeric, {"le": "LessOrEqual", "ge": "GreaterOrEqual"}),
    "rem": partial(_elementwise, "Mod", fmod=1),
    "round": _round,
    "select_n": _select,
    "convert_element_type": lambda graph, step, x: graph.cast(x, carrier(step.params["new_dtype"])),
    **dict.fromkeys(["copy", "stop_gradient"], lambda graph, step, x: x),
    **dict.fromkeys(["optimization_barrier", "device_put"], lambda graph, step, *x: x),
    **dict.fromkeys(["reshape", "squeeze"], _reshape),
    "broadcast_in_dim": _broadcast,
    "transpose": lambda graph, step, x: graph.transpose(x, step.params["permutation"]),
    "slice": _slice,
    "concatenate": _concatenate,
    "take": _take,
    **_each(_reduce, {"reduce_sum": "ReduceSum", "reduce_prod": "ReduceProd"}),
    **_each(_reduce, {"reduce_max": "ReduceMax", "reduce_or": "ReduceMax"}),
    **_each(_reduce, {"reduce_min": "ReduceMin", "reduce_and": "ReduceMin"}),
    **_each(_extreme, {"argmax": "ArgMax", "argmin": "ArgMin"}),
    "top_k": _largest,
    "cumsum": _running_sum,
    "dot_general": _product,
    "conv_general_dilated": _convolution,
}
