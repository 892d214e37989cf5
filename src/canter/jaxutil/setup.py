"""How Canter sets JAX up. Importing Canter changes nothing: the first call that computes does."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

import jax
import platformdirs

from canter.jaxutil.compilation_cache import tidy
from canter.jaxutil.precision import in_32_bits
from canter.jaxutil.program_cache import drop_if_code_changed
from canter.system import machine
from canter.system.paths import anchored
from canter.system.signals import holding_termination

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


@cache
def configure() -> None:
    """Change the settings that the user has left at JAX's defaults."""
    if "JAX_CPU_ENABLE_ASYNC_DISPATCH" not in os.environ:
        # Handing a small call to another thread takes longer than the call.
        jax.config.update("jax_cpu_enable_async_dispatch", False)
    if (cores := machine.cores()) < (os.cpu_count() or 1):  # XLA overlooks a container's quota
        os.environ.setdefault("PJRT_NPROC", str(cores))
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or it takes 75% of a GPU
    if jax.config.values["jax_compilation_cache_dir"] is None:
        tidy(folder := platformdirs.user_cache_path("canter"))
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


@contextmanager
def debugging() -> Iterator[None]:
    """Each operation is then compiled by itself, and kept, so that the next start is quick."""
    name = "jax_persistent_cache_min_compile_time_secs"
    before = jax.config.values[name]
    jax.config.update(name, 0.0)
    try:
        with jax.disable_jit():
            yield
    finally:
        jax.config.update(name, before)


def compiler_options(platform: str) -> dict[str, Any]:
    """XLA keeps to vectors of 256 bits unless told otherwise, even where the CPU has wider ones."""
    return {"xla_cpu_prefer_vector_width": 512} if platform == "cpu" else {}


def entry_point(call: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Set JAX up for a public call, and hold its folder, precision and signals steady."""

    @wraps(call)
    def guarded(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        configure()
        drop_if_code_changed()
        with holding_termination(), anchored(), in_32_bits():
            return call(*arguments, **keywords)

    return guarded
