"""Child processes that answer requests.

A child is a new interpreter, never a fork, which JAX's threads would not survive. It does not
import the user's script, so that needs no `__main__` guard. Messages are pickled, and travel only
through the pipes between a parent and its own child.
"""

import faulthandler
import os
import pickle
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, BinaryIO

import cloudpickle

from canter.core.errors import OptionError

SECONDS_TO_CLOSE = 5


class ChildDiedError(Exception):
    """Its text goes on from the child's name."""


def packed(value: Any, what: str) -> bytes:
    """With the code that has no importable name, such as a notebook's classes."""
    try:
        return cloudpickle.dumps(value)
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise OptionError(f"{what} cannot be sent to another process. {cause}") from error


def search_path() -> list[str]:
    return [os.path.abspath(entry) for entry in sys.path]  # noqa: PTH100


class Child:
    def __init__(self, life: Callable[[], None], variables: dict[str, str] | None = None):
        """The child runs `life`, which talks through `Parent`."""
        module = life.__module__
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"import {module}; {module}.{life.__name__}()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **(variables or {}), "PYTHONPATH": os.pathsep.join(search_path())},
        )
        assert self.process.stdin is not None
        assert self.process.stdout is not None
        self._requests, self._replies = self.process.stdin, self.process.stdout

    def send(self, request: Any) -> None:
        message = pickle.dumps(request)
        with suppress(BrokenPipeError, ValueError):  # it is gone or closed; `receive` says so
            self._requests.write(message)
            self._requests.flush()

    def receive(self, timeout: float | None = None) -> Any:
        if timeout is not None and self._is_silent(timeout):
            self.process.send_signal(signal.SIGUSR1)  # it shows its stack, and ends
            self.close()
            raise ChildDiedError(
                f"gave no answer in {timeout:g} s, and was ended. Standard error shows where it "
                "was. If it is only slow, raise worker_timeout"
            )
        try:
            return pickle.load(self._replies)
        except (EOFError, pickle.UnpicklingError):
            self.close()
            raise ChildDiedError(f"died with the exit code {self.process.returncode}") from None

    def _is_silent(self, seconds: float) -> bool:
        if not hasattr(select, "poll"):  # Windows cannot wait on a pipe
            return False
        waiting = select.poll()
        waiting.register(self._replies, select.POLLIN)
        return not waiting.poll(min(1000 * seconds, 2**31 - 1))

    def end_requests(self) -> None:
        with suppress(BrokenPipeError):
            self._requests.close()

    def hang_up(self) -> None:
        """A child ends when it finds either pipe closed, even in the middle of a long reply."""
        self.end_requests()
        self._replies.close()

    def close(self) -> None:
        self.hang_up()
        self.wait()

    def wait(self) -> None:
        try:
            self.process.wait(SECONDS_TO_CLOSE)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()


class Parent:
    """A child's end of the pipes."""

    def __init__(self) -> None:
        self._requests: BinaryIO = os.fdopen(os.dup(0), "rb")
        self._replies: BinaryIO = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)  # what a user's code prints must not get into the replies

    def guard_against_hanging(self) -> None:
        """For a child that ignores the usual signals: it must not outlive a killed parent."""

        def follow(parent: int) -> None:
            while os.getppid() == parent:
                time.sleep(1)
            time.sleep(SECONDS_TO_CLOSE)
            os._exit(1)

        threading.Thread(target=follow, args=(os.getppid(),), daemon=True).start()
        if hasattr(signal, "SIGUSR1"):
            faulthandler.register(signal.SIGUSR1, all_threads=False, chain=True)

    def linger(self, seconds: float) -> None:
        """Stay awake for a request that is due soon, but give way to any other process."""
        if hasattr(os, "sched_yield"):
            until = time.perf_counter() + seconds
            while time.perf_counter() < until and not select.select([self._requests], [], [], 0)[0]:
                os.sched_yield()

    def receive(self) -> Any:
        """None once the parent has hung up, or died."""
        with suppress(EOFError, pickle.UnpicklingError):
            return pickle.load(self._requests)
        return None

    def send(self, reply: Any) -> None:
        with suppress(BrokenPipeError):
            self._replies.write(pickle.dumps(reply))
            self._replies.flush()
