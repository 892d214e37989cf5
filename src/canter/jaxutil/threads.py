"""Small networks learn quicker on one thread of a CPU than on several.

XLA hands independent operations to other threads, however little each has to do, and then waits for
them. How many threads it has is fixed for each client, so small programs get a client of their own.
"""

import math
from collections.abc import Iterator
from functools import cache
from typing import Any

from canter.system.environment import with_variables

WORTH_SHARING = 3e6  # multiplications in one matrix product


@cache
def one_thread_cpu() -> Any:
    """Return a CPU device with one thread, or None if this jaxlib cannot make one."""
    try:
        from jaxlib import xla_client  # only after JAX, which quietens its logging

        with with_variables({"PJRT_NPROC": "1"}):
            client: Any = xla_client.make_cpu_client(asynchronous=False, num_devices=1)
        return client.devices()[0]
    except (ImportError, AttributeError, TypeError):  # it is not a public part of JAX
        return None


def typical_product(jaxpr: Any) -> float:
    """Return the size of the matrix product that the average multiplication is part of."""
    products = list(_products(jaxpr, 1))
    work = sum(times * size for times, size in products)
    return sum(times * size**2 for times, size in products) / max(work, 1)


def _products(code: Any, times: int) -> Iterator[tuple[int, int]]:
    if isinstance(code, tuple):  # the branches of a condition
        for branch in code:
            yield from _products(branch, times)
    for step in getattr(getattr(code, "jaxpr", code), "eqns", ()):
        if step.primitive.name == "dot_general":
            (summed, _), _ = step.params["dimension_numbers"]
            depth = math.prod(step.invars[0].aval.shape[axis] for axis in summed)
            yield times, depth * step.outvars[0].aval.size
        turns = step.params["length"] if step.primitive.name == "scan" else 1
        yield from _products(tuple(step.params.values()), times * turns)
