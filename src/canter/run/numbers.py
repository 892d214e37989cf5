"""An algorithm's real-valued options as one array, so that a new value needs no new compilation."""

from typing import Any, TypeVar

import numpy as np
from pydantic import BaseModel

from canter.core.arrays import AnyArray

Model = TypeVar("Model", bound=BaseModel)


def numbers_of(options: BaseModel) -> np.ndarray:
    def found(model: BaseModel) -> list[float]:
        values = [value for _, value in model]
        own = [value for value in values if isinstance(value, float)]
        return own + [n for value in values if isinstance(value, BaseModel) for n in found(value)]

    return np.array(found(options), np.float32)


def with_numbers(options: Model, numbers: AnyArray) -> Model:
    """A copy of `options` that holds the entries of `numbers` in place of its floats."""
    entries = iter(numbers)

    def filled(model: Any) -> Any:
        own = {name: next(entries) for name, value in model if isinstance(value, float)}
        inner = {name: filled(value) for name, value in model if isinstance(value, BaseModel)}
        return model.model_copy(update=own | inner)

    return filled(options)
