"""Options that are amounts of reward, such as a temperature or a Huber threshold.

A user gives them in the environment's units. An algorithm learns from normalised rewards, so the
core converts them first. Their defaults are `Normalized`, and so suit a task in any units.
"""

from typing import Annotated, Any, NamedTuple

from pydantic import PlainSerializer, WrapValidator

from canter.core.arrays import AnyArray
from canter.core.options import NonNegative, Positive, Real

KEY = "normalized"


class Normalized(float):
    """This is an amount of normalised reward. A user writes it as `{"normalized": 0.5}`."""


class Unnormalized(float):
    """This is an amount of reward in the environment's own units."""


class Units(NamedTuple):
    """This holds what the core has measured of the task's rewards."""

    reward_scale: AnyArray  # what normalisation divides a reward by
    return_range: AnyArray | None  # the lowest and highest discounted return, normalised


def _read(value: Any, as_number: Any) -> float:
    if isinstance(value, dict):
        if value.keys() != {KEY}:
            raise ValueError(f'should be a number, or such as {{"{KEY}": 0.1}}')
        return Normalized(as_number(value[KEY]))
    return (Normalized if isinstance(value, Normalized) else Unnormalized)(as_number(value))


def _plain(value: Any) -> Any:
    if isinstance(value, Normalized):
        return {KEY: float(value)}
    return float(value) if isinstance(value, float) else value


Reward = Annotated[Real, WrapValidator(_read), PlainSerializer(_plain)]
PositiveReward = Annotated[Positive, WrapValidator(_read), PlainSerializer(_plain)]
NonNegativeReward = Annotated[NonNegative, WrapValidator(_read), PlainSerializer(_plain)]
