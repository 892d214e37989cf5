"""How Canter sets JAX up: compilation, its cache, and random keys."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import platformdirs
from jaxtyping import Array, PRNGKeyArray, UInt32

from canter.core import machine
from canter.run.compilation_cache import tidy

KeyData = UInt32[Array | np.ndarray, "2"]

KEY_KIND = "philox4x32"  # as quick on a CPU as JAX's default, and quicker to compile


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


class Stream(IntEnum):
    """The independent uses of a run's seed."""

    MODEL = 0
    LOOP = 1
    ENVIRONMENT = 2
    EVALUATION = 3
    POLICY = 4
    VALIDATION = 5
    RECORDING = 6


def key_data(seed: int, stream: Stream, position: int = 0) -> np.ndarray:
    """Keys travel and are stored as plain words, which are quicker to pass to compiled code."""
    return np.random.SeedSequence(seed, spawn_key=(stream, position)).generate_state(2)


def derived_seed(seed: int, stream: Stream, position: int = 0) -> int:
    """A seed for environments, well clear of the small ones that people evaluate with."""
    return 2**29 + int(key_data(seed, stream, position)[0]) % 2**30


def derive(data: KeyData, index: Any) -> PRNGKeyArray:
    return jax.random.fold_in(jax.random.wrap_key_data(jnp.asarray(data), impl=KEY_KIND), index)


configure()
