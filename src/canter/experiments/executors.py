"""Where jobs run: in processes on this machine, or as tasks on Ray."""

import pickle
import queue
import signal
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

from canter.core.errors import summary
from canter.jaxutil.devices import Devices
from canter.system import ray_cluster
from canter.system.machine import cores
from canter.system.processes import Child, Parent, pickled
from canter.system.signals import holding_termination

SECONDS_BETWEEN_LOOKS = 0.2  # at whether to stop
RETRIES_ON_RAY = 2  # after the death of a process or a machine; a run goes on from its checkpoint
_WHAT = "A run's environment or options"

Work = Callable[[], Any]
Tag = TypeVar("Tag")


class Lost(str):
    """It stands for the answer of work whose process died, and says how."""


class Executor(ABC):
    size: int  # how many run at once

    @abstractmethod
    def _submit(self, work: Work) -> Future: ...

    @abstractmethod
    def _ask_to_stop(self) -> None:
        """Stop the work as Ctrl-C stops one run."""

    def answers(
        self,
        tagged: Iterator[tuple[Tag, Work]],
        signalled: Callable[[], bool],
        meanwhile: Callable[[list[Tag]], None] = lambda running: None,
    ) -> Iterator[tuple[Tag, Any]]:
        """Yield the answers as they come.

        Work is drawn only when it can start, and not after a signal.
        """
        running: dict[Future, Tag] = {}
        stopping = False
        while True:
            if signalled() and not stopping:
                stopping = True
                self._ask_to_stop()
            while not stopping and len(running) < self.size and (drawn := next(tagged, None)):
                running[self._submit(drawn[1])] = drawn[0]
            if not running:
                return
            for future in wait(running, SECONDS_BETWEEN_LOOKS, FIRST_COMPLETED).done:
                error = future.exception()
                yield running.pop(future), Lost(self._why(error)) if error else future.result()
            meanwhile(list(running.values()))

    def _why(self, error: BaseException) -> str:
        return f"Its process {error}."


def device_kind(wanted: str, ray_address: str | None) -> str:
    """A cluster's devices cannot be seen from here, so there "auto" asks for no GPU."""
    return Devices(wanted).kind if ray_address is None else "gpu" if wanted == "gpu" else "cpu"


@contextmanager
def executor(
    ray_address: str | None, jobs: int | None, wanted: int, kind: str
) -> Iterator[Executor]:
    """Open an executor for `wanted` pieces of work, on devices of that `kind`."""
    with ExitStack() as stack:
        if ray_address is not None:
            ray = stack.enter_context(ray_cluster.connected(ray_address, "ray_address"))
            yield RayTasks(ray, jobs, kind)
        else:
            processes = Processes(min(jobs or (cores() if kind == "cpu" else 1), wanted))
            stack.callback(processes.close)
            yield processes


class Processes(Executor):
    """Each takes one piece of work after another, so that it starts Python and JAX once."""

    def __init__(self, size: int):
        self.size, self._threads = size, ThreadPoolExecutor(size)
        self._variables = ray_cluster.thread_limit(max(cores() // size, 1))
        self._children: list[Child] = []
        self._idle: list[Child] = []

    def close(self) -> None:
        self._ask_to_stop()
        for child in self._children:
            child.wait(None)  # a save that has begun finishes
        self._threads.shutdown()
        for child in self._children:
            child.close()

    def _submit(self, work: Work) -> Future:
        request = pickled(work, _WHAT)
        if not self._idle:
            self._children.append(Child(serve, self._variables))
            self._idle.append(self._children[-1])
        return self._threads.submit(self._exchange, self._idle.pop(), request)

    def _exchange(self, child: Child, request: bytes) -> Any:
        child.send(request)
        answer = child.receive()
        self._idle.append(child)
        return answer

    def _ask_to_stop(self) -> None:
        for child in self._children:
            child.end_requests()


def serve() -> None:
    """This is the life of one of `Processes`.

    If its parent hangs up or dies, its run saves and ends.
    """
    signal.signal(signal.SIGINT, lambda number, frame: None)
    parent, requests = Parent(), queue.SimpleQueue[bytes | None]()

    def listen() -> None:
        for request in iter(parent.receive, None):
            requests.put(request)
        requests.put(None)
        signal.raise_signal(signal.SIGTERM)  # on Windows, os.kill would end it at once

    threading.Thread(target=listen, daemon=True).start()
    for request in iter(requests.get, None):
        with holding_termination(for_good=True):
            parent.send(pickle.loads(request)())


class RayTasks(Executor):
    def __init__(self, ray: Any, jobs: int | None, kind: str):
        gpus = int(kind == "gpu")
        self.size = jobs or max(int(ray.cluster_resources().get(kind.upper(), 0)), 1)
        self._ray, self._tasks = ray, set[Any]()
        # Ray shows all of a machine's GPUs to a task that has reserved none.
        self._variables = ray_cluster.thread_limit(1) | ({} if gpus else {"JAX_PLATFORMS": "cpu"})
        self._remote = ray.remote(num_gpus=gpus, max_retries=RETRIES_ON_RAY)(
            ray_cluster.run_payload
        )

    def _submit(self, work: Work) -> Future:
        task = self._remote.remote(ray_cluster.Payload.of(work, _WHAT, self._variables))
        self._tasks.add(task)
        future = task.future()
        future.add_done_callback(lambda _: self._tasks.discard(task))
        return future

    def _ask_to_stop(self) -> None:
        for task in list(self._tasks):
            self._ray.cancel(task, recursive=False)

    def _why(self, error: BaseException) -> str:
        return f"Ray says: {summary(error)}"
