"""An algorithm's real-valued options travel as one array, so a new value needs no new program.

One array, unlike a pytree of scalars, costs a compiled call only one argument.
"""

from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np
from jaxtyping import Array, Float
from pydantic import BaseModel

Model = TypeVar("Model", bound=BaseModel)
Hyperparameters = Float[Array | np.ndarray, " options"]


def pack_hyperparameters(options: BaseModel) -> Hyperparameters:
    return np.array(list(_floats(options)), np.float32)


def with_hyperparameters(options: Model, hyperparameters: Hyperparameters) -> Model:
    """Return a copy of `options` whose floats are the entries of the array, traced or not."""
    assert len(hyperparameters) == sum(1 for _ in _floats(options))
    entries = iter(hyperparameters)

    def replaced(value: Any) -> Any:
        if isinstance(value, BaseModel):
            return value.model_copy(update={name: replaced(inner) for name, inner in value})
        return next(entries) if isinstance(value, float) else value

    return replaced(options)


def static_options(value: Any) -> Any:
    """Return all of the options that a compiled program depends on: all but the floats' values."""
    if isinstance(value, BaseModel):
        return type(value), *(static_options(inner) for _, inner in value)
    return type(value) if isinstance(value, float) else repr(value)


def without_values(options: Model) -> Model:
    """Return a template for programs that runs share, in which no run's floats can be read."""

    def blanked(value: Any) -> Any:
        if isinstance(value, BaseModel):
            return value.model_copy(update={name: blanked(inner) for name, inner in value})
        return float("nan") if isinstance(value, float) else value

    return blanked(options)


def _floats(value: Any) -> Iterator[float]:
    if isinstance(value, BaseModel):
        for _, inner in value:
            yield from _floats(inner)
    elif isinstance(value, float):
        yield value
