"""What every public call holds steady, whatever the user's program and environment do."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from canter.core.interrupts import holding_termination
from canter.core.paths import anchored
from canter.envs.precision import in_32_bits

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def entry_point(call: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    @wraps(call)
    def guarded(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        with holding_termination(), anchored(), in_32_bits():
            return call(*arguments, **keywords)

    return guarded
