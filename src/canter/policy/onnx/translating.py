"""From a JAX function to the nodes of a graph."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

from canter.policy.onnx.graph import Graph, Value, carrier
from canter.policy.onnx.operations import DIRECT, Unsupported
from canter.policy.onnx.rewrites import REWRITES

MISSING = "Missing"  # stands for what has no translation, which matters only if it is needed
_INNER_PROGRAMS = "call_jaxpr", "jaxpr", "call"
_LOOPS = "scan", "while"
_OVERFLOWING = {
    *("add", "sub", "mul", "neg", "abs", "convert_element_type"),
    *("reduce_sum", "reduce_prod", "cumsum", "dot_general"),
}


def translate(graph: Graph, function: Callable[..., Any], *arguments: Any) -> Any:
    """Translate `function(*arguments)`, whose leaves are values of the graph, or constants."""
    leaves, structure = jax.tree.flatten(arguments, is_leaf=lambda x: isinstance(x, Value))
    varying = [x for x in leaves if isinstance(x, Value)]

    def of_the_varying(*traced: Any) -> Any:
        rest = iter(traced)
        return function(
            *jax.tree.unflatten(
                structure, [next(rest) if isinstance(x, Value) else x for x in leaves]
            )
        )

    with jax.disable_jit():  # which writes loops out
        likes = (jax.ShapeDtypeStruct(x.shape, x.dtype) for x in varying)
        program, result = jax.make_jaxpr(of_the_varying, return_shape=True)(*likes)
    return jax.tree.unflatten(jax.tree.structure(result), _run(graph, program, varying))


def untranslated(graph: Graph, results: Any) -> list[str]:
    """Return the operations that these results need, and that the graph lacks."""
    nodes = graph.operations(needed_by(graph, results))
    return sorted({node.attribute[0].s.decode() for node in nodes if node.op_type == MISSING})


def needed_by(graph: Graph, results: Any) -> set[str]:
    leaves = jax.tree.leaves(results, is_leaf=lambda x: isinstance(x, Value))
    return graph.behind([x.name for x in leaves if isinstance(x, Value)])


def _run(graph: Graph, program: Any, arguments: list[Any]) -> list[Any]:
    code = getattr(program, "jaxpr", program)
    known = dict(zip(code.constvars, getattr(program, "consts", ()), strict=True))
    known |= zip(code.invars, arguments, strict=True)

    def read(variable: Any) -> Any:
        if hasattr(variable, "val"):
            return np.asarray(variable.val, variable.aval.dtype)
        return known[variable]

    for step in code.eqns:
        results = _step(graph, step, [*map(read, step.invars)])
        known |= zip(step.outvars, results, strict=True)
    return [*map(read, code.outvars)]


def _step(graph: Graph, step: Any, operands: list[Any]) -> list[Any]:
    name, likes = step.primitive.name, [variable.aval for variable in step.outvars]
    inner = [step.params[key] for key in _INNER_PROGRAMS if key in step.params]
    if inner and name not in _LOOPS:
        return _run(graph, inner[0], operands)
    if name == "cond":
        branches = [_run(graph, branch, operands[1:]) for branch in step.params["branches"]]
        return [
            translate(graph, jax.lax.select_n, operands[0], *x) for x in zip(*branches, strict=True)
        ]
    varying = [x for x in operands if isinstance(x, Value)]
    if not varying:
        results = step.primitive.bind(*operands, **step.params)
        return results if step.primitive.multiple_results else [results]
    if not any(like.size for like in likes):
        return [np.zeros(like.shape, like.dtype) for like in likes]
    try:
        if name in DIRECT:
            results = _as_narrow(
                graph, name, likes[0], DIRECT[name](graph, step, *operands), operands
            )
        elif name in REWRITES:
            results = translate(graph, partial(REWRITES[name], step), *operands)
        else:
            raise Unsupported
    except Unsupported:
        missing = graph.node(MISSING, *varying, primitive=name)
        return [Value(missing, like.shape, _carrier_of(like)) for like in likes]
    return list(results) if step.primitive.multiple_results else [results]


def _as_narrow(graph: Graph, name: str, like: Any, result: Any, operands: list[Any]) -> Any:
    """The graph holds all whole numbers in int32, so a narrower type's overflow is spelled out."""
    if name not in _OVERFLOWING or like.dtype.kind not in "iu" or like.dtype == np.int32:
        return result
    if like.dtype.itemsize >= 4:  # a sum or a widening stays within int32
        if name in ("sub", "neg", "mul"):
            raise Unsupported
        return result
    low, high = np.iinfo(like.dtype).min, np.iinfo(like.dtype).max
    if name == "convert_element_type" and operands[0].dtype.kind == "f":  # which saturates
        return translate(graph, lambda x: x.clip(low, high).astype(np.int32), operands[0])
    return translate(graph, lambda x: (x - low) % (high - low + 1) + low, result)


def _carrier_of(like: Any) -> np.dtype:
    is_key = jax.dtypes.issubdtype(like.dtype, jax.dtypes.prng_key)
    return carrier(np.int32 if is_key else like.dtype)
