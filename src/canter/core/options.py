"""Typed options, checked where they are given."""

from collections.abc import Iterable
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from canter.core.errors import OptionError, suggestion


def _number(value: Any) -> Any:
    """Let 1e5 and NumPy's scalars count as numbers, as text too, but not True and False."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, bool):
        raise ValueError("should be a number")
    if isinstance(value, str) and not value.isdecimal():
        try:
            return float(value)
        except ValueError:
            return value
    return value


# The compiled loop holds every count but `steps` and `updates` in 32 bits.
LARGEST_COUNT = 2**30

Whole = Annotated[int, Field(ge=0), BeforeValidator(_number)]
Natural = Annotated[int, Field(ge=1), BeforeValidator(_number)]
Count = Annotated[int, Field(ge=0, le=LARGEST_COUNT), BeforeValidator(_number)]
Size = Annotated[int, Field(ge=1, le=LARGEST_COUNT), BeforeValidator(_number)]
Real = Annotated[float, BeforeValidator(_number)]
Positive = Annotated[float, Field(gt=0), BeforeValidator(_number)]
NonNegative = Annotated[float, Field(ge=0), BeforeValidator(_number)]
Share = Annotated[float, Field(ge=0, le=1), BeforeValidator(_number)]


class Options(BaseModel):
    """This is a frozen set of options. The docstring under a field is its help text."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        validate_default=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    def __init__(self, **options: Any) -> None:
        refuse_unknown(options, type(self).model_fields, type(self).__name__)
        try:
            super().__init__(**options)
        except ValidationError as error:
            raise OptionError(_explain(error, options)) from None


SomeOptions = TypeVar("SomeOptions", bound=Options)


def refuse_unknown(given: Iterable[str], known: Iterable[str], owner: str) -> None:
    known = list(known)
    for name in given:
        if name not in known:
            raise OptionError(f"{owner} has no option {name!r}. {suggestion(str(name), known)}")


def _explain(error: ValidationError, given: dict[str, Any]) -> str:
    """Return one sentence on the first bad option. A union fails once for each of its members."""
    first = error.errors()[0]["loc"][:1]
    reasons = [
        problem["msg"]
        .removeprefix("Value error, ")
        .removeprefix("Input ")
        .replace("valid tuple", "list")
        for problem in error.errors()
        if problem["loc"][:1] == first
    ]
    if not first:
        return reasons[0]
    name = str(first[0])
    if name not in given:
        return f"{name} is missing."
    return f"{name}={given[name]!r} is not valid: it {', or it '.join(dict.fromkeys(reasons))}."


def with_same_options(kind: type[SomeOptions], options: Options, **others: Any) -> SomeOptions:
    """Return a `kind` with the options that the two share. They may be traced, so go unchecked."""
    shared = {name: value for name, value in options if name in kind.model_fields}
    return kind.model_construct(**shared | others)
