"""The devices that a run computes on, and the processes that share it."""

import copy
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from canter.core.arrays import Tree
from canter.core.errors import OptionError
from canter.jaxutil import threads
from canter.jaxutil.program_cache import cached, joined, signature
from canter.jaxutil.setup import compiler_options
from canter.jaxutil.sharding import AXIS
from canter.jaxutil.tracing import is_debugging, jit
from canter.system import machine
from canter.system.extras import needs_extra


class Devices:
    """Between calls, every array is whole on every device, so a checkpoint knows nothing of them.

    Processes that share a run must make the same calls in the same order, so they agree on all
    that depends on a clock, a signal or a callback.
    """

    def __init__(self, kind: str = "auto", count: int = 1):
        chosen = _choose(kind, count)
        self.count, self.processes = count, len({device.process_index for device in chosen})
        self.rank = jax.process_index() if self.processes > 1 else 0
        self.first = next(d for d in chosen if d.process_index == jax.process_index())
        self._usual = self.first
        self.kind: str = self.first.platform
        self._whole = NamedSharding(Mesh(chosen, (AXIS,)), PartitionSpec()) if count > 1 else None

    def suited_to(self, typical_product: float) -> "Devices":
        """Return the same devices, but on one thread of a CPU if that is quicker for such
        products.
        """
        suited = copy.copy(self)
        if self.kind == "cpu" and self.count == 1:
            small = typical_product < threads.WORTH_SHARING
            suited.first = (threads.one_thread_cpu() if small else None) or self._usual
        return suited

    @property
    def leads(self) -> bool:
        """Tell whether this is the process that writes the run folder."""
        return self.rank == 0

    def in_use(self) -> AbstractContextManager:
        is_usual = self.first == jax.local_devices()[0]
        return nullcontext() if is_usual else jax.default_device(self.first)

    def free_bytes(self) -> int:
        stats = self.first.memory_stats() or {}
        if "bytes_limit" in stats:
            return stats["bytes_limit"] - stats["bytes_in_use"]
        return machine.free_bytes() // (self.count // self.processes)

    def put(self, tree: Tree) -> Tree:
        if (whole := self._whole) is None:
            return jax.device_put(tree, self.first)
        return jax.tree.map(
            lambda x: jax.make_array_from_callback(x.shape, whole, lambda _: x), tree
        )

    def local(self, tree: Tree) -> Tree:
        """Return the first device's copy of what a compiled call gave."""
        if self._whole is None:
            return tree
        return jax.tree.map(
            lambda x: x.addressable_data(0) if isinstance(x, jax.Array) else x, tree
        )

    def compile(
        self, key: Hashable | None, function: Callable, *arguments: Any, donate: tuple[int, ...]
    ) -> Callable:
        """Compile for these devices, or reuse what was compiled under this `key` of the cache."""
        if is_debugging():
            return jit(function)
        key = joined(
            key, self.first, self.count, repr(compiler_options(self.kind)), signature(arguments)
        )
        return cached(key, lambda: self._compile(function, arguments, donate))

    def _compile(self, function: Callable, arguments: tuple, donate: tuple[int, ...]) -> Callable:
        options = compiler_options(self.kind)
        if (whole := self._whole) is None:
            with self.in_use():
                return jax.jit(function, donate_argnums=donate).lower(*arguments).compile(options)
        function = _on_mesh(function, whole.mesh.abstract_mesh)
        spread = jax.jit(function, donate_argnums=donate, in_shardings=whole, out_shardings=whole)
        with _working_partitioner():
            return spread.lower(*arguments).compile(options)

    def from_all(self, tree: Tree) -> Tree:
        """Each process's NumPy arrays, along a new first axis."""
        return multihost_utils.process_allgather(tree)

    def anywhere(self, flag: bool) -> bool:
        return flag if self.processes == 1 else bool(self.from_all(np.array(flag)).any())

    def least(self, counts: np.ndarray) -> np.ndarray:
        return counts if self.processes == 1 else self.from_all(counts).min(0)


@contextmanager
def _working_partitioner() -> Iterator[None]:
    """Before JAX 0.12, the usual one fails on the product that Philox keys are made with."""
    name = "jax_use_shardy_partitioner"
    if jax.__version_info__ >= (0, 12) or not jax.config.values[name]:
        yield
        return
    jax.config.update(name, False)
    try:
        yield
    finally:
        jax.config.update(name, True)


def _on_mesh(function: Callable, mesh: Any) -> Callable:
    def traced(*arguments: Any) -> Any:
        with jax.sharding.use_abstract_mesh(mesh):
            return function(*arguments)

    return traced


def _choose(kind: str, count: int) -> list[Any]:
    platform = None if kind == "auto" else kind
    try:
        local, everywhere = jax.local_devices(backend=platform), jax.devices(platform)
    except RuntimeError as error:
        if kind != "gpu":
            raise
        raise OptionError(
            f'device="gpu", but JAX finds none. {needs_extra("An NVIDIA GPU", "cuda")}. '
            'Or pass device="cpu".'
        ) from error
    if count <= len(local):
        return local[:count]
    if count == len(everywhere):
        return everywhere
    found = f"world_size is {count}, but JAX finds {len(local)} {local[0].platform} device(s)"
    if jax.process_count() > 1:
        raise OptionError(f"{found} here. Across processes, it must be all {len(everywhere)}.")
    raise OptionError(f"{found}. To try it on a CPU, start with JAX_NUM_CPU_DEVICES={count}.")
