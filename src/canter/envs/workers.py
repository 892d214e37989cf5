"""Environments in worker processes, each of which steps its share of the copies.

A worker is a new interpreter, never a fork, which JAX's threads would not survive. It does not
import the user's script, so that needs no `__main__` guard. Messages are pickled, and travel only
through the pipes between a parent and its own child.
"""

import os
import pickle
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import cloudpickle
import numpy as np

from canter.core.arrays import Tree, map_arrays
from canter.core.errors import CanterError, EnvError, summary
from canter.core.experience import Obs
from canter.core.spec import Spec
from canter.envs.pool import Outcome, Pool, seed_global_generators
from canter.envs.team_copies import local_pool

SECONDS_TO_CLOSE = 5


class _Worker:
    def __init__(self, number: int, copies: slice):
        self.number, self.copies = number, copies
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"import {__name__}; {__name__}.serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        )
        assert self.process.stdin is not None
        assert self.process.stdout is not None
        self._requests, self._replies = self.process.stdin, self.process.stdout

    def send(self, request: bytes) -> None:
        with suppress(BrokenPipeError):  # `receive` says why
            self._requests.write(request)
            self._requests.flush()

    def receive(self) -> Any:
        try:
            reply = pickle.load(self._replies)
        except (EOFError, pickle.UnpicklingError):
            self.close()
            code = self.process.returncode
            raise EnvError(f"Worker {self.number} died with the exit code {code}.") from None
        if isinstance(reply, CanterError):
            raise type(reply)(f"Worker {self.number}: {reply}")
        return reply

    def hang_up(self) -> None:
        """A worker ends when it finds either pipe closed, even in the middle of a long reply."""
        for pipe in (self._requests, self._replies):
            with suppress(BrokenPipeError):
                pipe.close()

    def close(self) -> None:
        self.hang_up()
        try:
            self.process.wait(SECONDS_TO_CLOSE)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()


class WorkerPool(Pool):
    def __init__(
        self, make: Callable[[], Any], spec: Spec, size: int, workers: int, time_limit: int | None
    ):
        self.size = size
        try:
            recipe = cloudpickle.dumps(make)
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise EnvError(f"The environment cannot be sent to a worker. {cause}") from error
        edges = np.linspace(0, size, min(workers, size) + 1).round().astype(int).tolist()
        self._workers: list[_Worker] = []
        try:
            for number, copies in enumerate(map(slice, edges, edges[1:])):
                self._workers.append(_Worker(number, copies))
            self._ask(lambda copies: ("start", recipe, spec, copies, time_limit))
        except BaseException:
            self.close()
            raise

    def _ask(self, request: Callable[[slice], tuple]) -> list[Any]:
        for worker in self._workers:
            worker.send(pickle.dumps(request(worker.copies)))
        return [worker.receive() for worker in self._workers]

    def reset(self, seed: int) -> Obs:
        return self._join(self._ask(lambda copies: ("reset", seed + copies.start)))

    def step(self, actions: Tree, playing: np.ndarray | None = None) -> Outcome:
        def request(copies: slice) -> tuple:
            share = map_arrays(lambda x: x[copies], actions)
            return "step", share, None if playing is None else playing[copies]

        parts = self._ask(request)
        costs = [np.zeros_like(p.reward) if p.cost is None else p.cost for p in parts]
        return Outcome(
            np.concatenate([part.reward for part in parts]),
            np.concatenate(costs) if any(part.cost is not None for part in parts) else None,
            self._join([part.next_obs for part in parts]),
            np.concatenate([part.terminated for part in parts]),
            np.concatenate([part.truncated for part in parts]),
            self._join([part.obs for part in parts]),
        )

    def _join(self, parts: list[Obs]) -> Obs:
        if len({part.mask is None for part in parts}) > 1:
            raise EnvError("Some copies of the environment give an action mask, and others none.")
        return Obs(*map_arrays(lambda *shares: np.concatenate(shares), *parts))

    def close(self) -> None:
        for worker in self._workers:
            worker.hang_up()
        for worker in self._workers:
            worker.close()


def serve() -> None:
    """A worker's life. It ends when its parent closes the pipes, or dies."""
    for signal_number in (signal.SIGINT, signal.SIGTERM):  # the parent still has to save
        signal.signal(signal_number, signal.SIG_IGN)
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what an environment prints must not get into the replies
    pool = None
    with suppress(EOFError, BrokenPipeError), replies:
        while True:
            command, *arguments = pickle.load(requests)
            reply = None
            try:
                if command == "start":
                    pool = _start(*arguments)
                else:
                    if command == "reset":
                        seed_global_generators(*arguments)
                    reply = getattr(pool, command)(*arguments)
            except Exception as error:
                reply = _portable(error)
            replies.write(pickle.dumps(reply))
            replies.flush()
    if pool is not None:
        pool.close()


def _start(recipe: bytes, spec: Spec, copies: slice, time_limit: int | None) -> Pool:
    make = pickle.loads(recipe)
    envs = [make() for _ in range(copies.start, copies.stop)]
    return local_pool(envs, spec, time_limit, first_number=copies.start)


def _portable(error: Exception) -> CanterError:
    """The parent cannot see this process's stack, so the message carries it."""
    if not isinstance(error, CanterError):
        trace = "".join(traceback.format_exception(error))
        return EnvError(f"Making the environment raised {summary(error)}\n{trace}")
    if error.__cause__ is None or isinstance(error.__cause__, CanterError):
        return error
    return type(error)(f"{error}\n{''.join(traceback.format_exception(error.__cause__))}")
