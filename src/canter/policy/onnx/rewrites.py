"""The primitives that ONNX lacks, written with those that it has.

One that only moves elements is run on their positions, and becomes a look-up of those.
"""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import Primitive

from canter.policy.onnx.operations import Unsupported

TAKE = Primitive("take")  # (a flat array, positions in it)
TAKE.def_abstract_eval(lambda flat, places: jax.core.ShapedArray(places.shape, flat.dtype))
TAKE.def_impl(lambda flat, places: np.asarray(flat)[np.asarray(places)])


def _positions(x: Any, first: int = 0) -> np.ndarray:
    return np.arange(first, first + x.size, dtype=np.int32).reshape(x.shape)


def _rearranged(move: Callable[..., Any], *arrays: Any) -> Any:
    pool = jnp.concatenate([jnp.ravel(x) for x in arrays])
    places = move(*map(_positions, arrays, np.cumsum([0, *(x.size for x in arrays)])))
    return jax.tree.map(partial(TAKE.bind, pool), places)


def _fixed(*places: Any) -> tuple:
    if any(isinstance(x, jax.core.Tracer) for x in places):
        raise Unsupported
    return places


def _moved(step: Any, *arrays: Any) -> Any:
    return _rearranged(partial(step.primitive.bind, **step.params), *arrays)


def _updated_slice(step: Any, x: Any, update: Any, *starts: Any) -> Any:
    return _rearranged(lambda a, b: lax.dynamic_update_slice(a, b, _fixed(*starts)), x, update)


def _scattered(combine: Any, step: Any, x: Any, indices: Any, updates: Any) -> Any:
    layout, mode = step.params["dimension_numbers"], step.params["mode"]

    def put(old: Any, new: Any) -> Any:
        return lax.scatter(old, _fixed(indices)[0], new, layout, mode=mode)

    if combine is None:
        return _rearranged(put, x, updates)
    if not step.params["unique_indices"]:
        raise Unsupported
    touched = put(np.zeros(x.shape, np.int32), np.ones(updates.shape, np.int32)) > 0
    return jnp.where(touched, combine(x, _rearranged(put, x, updates)), x)


def _offset(x: Any, starts: Any, axes: Any, sizes: Any) -> Any:
    """Return the offset of the element at `starts`, which keep slices of `sizes` inside `x`."""
    strides = np.array([math.prod(x.shape[axis + 1 :]) for axis in axes], np.int32)
    last = np.array([x.shape[axis] - sizes[axis] for axis in axes], np.int32)
    return (jnp.clip(starts, 0, last) * strides).sum(-1)


def _gathered(step: Any, x: Any, indices: Any) -> Any:
    layout, sizes = step.params["dimension_numbers"], step.params["slice_sizes"]
    first = lax.gather(_positions(x), np.zeros(indices.shape, np.int32), layout, sizes, mode="clip")
    offset = _offset(x, indices, layout.start_index_map, sizes)
    taken = TAKE.bind(jnp.ravel(x), first + jnp.expand_dims(offset, layout.offset_dims))
    if step.params["mode"] != lax.GatherScatterMode.FILL_OR_DROP:
        return taken
    last = np.array([x.shape[axis] - sizes[axis] for axis in layout.start_index_map], np.int32)
    inside = jnp.expand_dims(((indices >= 0) & (indices <= last)).all(-1), layout.offset_dims)
    return jnp.where(inside, taken, jnp.asarray(step.params["fill_value"], taken.dtype))


def _sliced(step: Any, x: Any, *starts: Any) -> Any:
    sizes = step.params["slice_sizes"]
    offset = _offset(x, jnp.stack(starts), range(x.ndim), sizes)
    return TAKE.bind(jnp.ravel(x), _positions(x)[tuple(map(slice, sizes))] + offset)


def _split(step: Any, x: Any) -> list[Any]:
    sizes, axis = step.params["sizes"], step.params["axis"]
    ends = zip(np.cumsum(sizes).tolist(), sizes, strict=True)
    return [lax.slice_in_dim(x, end - size, end, axis=axis) for end, size in ends]


def _pooled(combine: Any, nothing: float, step: Any, x: Any) -> Any:
    given = step.params
    if {*given["base_dilation"], *given["window_dilation"]} != {1} or x.dtype != np.float32:
        raise Unsupported

    def windows(inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
        padded = np.pad(inside, given["padding"], constant_values=outside)
        every = np.lib.stride_tricks.sliding_window_view(padded, given["window_dimensions"])
        return every[tuple(slice(None, None, stride) for stride in given["window_strides"])]

    return combine(_rearranged(windows, x, np.float32(nothing)), tuple(range(x.ndim, 2 * x.ndim)))


def _integer_power(step: Any, x: Any) -> Any:
    exponent = step.params["y"]
    power = reduce(jnp.multiply, [x] * abs(exponent)) if exponent else jnp.ones_like(x)
    return power if exponent >= 0 else 1 / power


def _angle(step: Any, y: Any, x: Any) -> Any:
    def is_negative(value: Any) -> Any:
        return (value < 0) | (1 / value < 0)  # also −0

    slope = jnp.where(y == 0, 0, y / x)
    half_turn = jnp.where(is_negative(y), -jnp.pi, jnp.pi)
    return jnp.arctan(slope) + jnp.where(is_negative(x), half_turn, 0)


REWRITES: dict[str, Callable[..., Any]] = {
    "ne": lambda step, a, b: ~(a == b),
    "square": lambda step, x: x * x,
    "rsqrt": lambda step, x: 1 / jnp.sqrt(x),
    "log1p": lambda step, x: jnp.log(1 + x),
    "expm1": lambda step, x: jnp.exp(x) - 1,
    "exp2": lambda step, x: jnp.exp(x * math.log(2)),
    "erfc": lambda step, x: 1 - lax.erf(x),
    "is_finite": lambda step, x: jnp.abs(x) < jnp.inf,
    "clamp": lambda step, lowest, x, highest: jnp.minimum(jnp.maximum(x, lowest), highest),
    "integer_pow": _integer_power,
    "atan2": _angle,
    "split": _split,
    **dict.fromkeys(["pad", "rev", "tile", "stack", "unstack"], _moved),
    "gather": _gathered,
    "dynamic_slice": _sliced,
    "dynamic_update_slice": _updated_slice,
    "scatter": partial(_scattered, None),
    "scatter-add": partial(_scattered, jnp.add),
    "scatter-mul": partial(_scattered, jnp.multiply),
    "scatter-min": partial(_scattered, jnp.minimum),
    "scatter-max": partial(_scattered, jnp.maximum),
    "reduce_window_max": partial(_pooled, jnp.max, -np.inf),
    "reduce_window_sum": partial(_pooled, jnp.sum, 0.0),
}
