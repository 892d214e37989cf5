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
from multiprocessing import Pipe, connection
from typing import Any

import cloudpickle
import psutil

from canter.core.errors import OptionError
from canter.system.paths import starting_folder

SECONDS_TO_CLOSE = 5
LONGEST_WAIT = 2_000_000  # seconds, which systems count in 31 bits of milliseconds
STANDARD_ERROR = 2
SHOW_STACK = getattr(signal, "SIGUSR1", None)  # and then end; Windows has no such signal


class ChildDiedError(Exception):
    """Its text goes on from the child's name."""


def pickled(value: Any, what: str) -> bytes:
    """Pickle a value with any code that has no importable name, such as a notebook's classes."""
    try:
        return cloudpickle.dumps(value)
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise OptionError(f"{what} cannot be sent to another process. {cause}") from error


def search_path() -> list[str]:
    return [str(starting_folder() / entry) for entry in sys.path]


class Child:
    def __init__(self, life: Callable[[], None], variables: dict[str, str] | None = None):
        """The child runs `life`, which talks through `Parent`."""
        (requests, self._requests), (self._replies, replies) = Pipe(False), Pipe(False)
        module, ends = life.__module__, [requests.fileno(), replies.fileno()]
        code = f"import {module}; {module}.{life.__name__}()"
        with requests, replies:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", code, *map(str, ends)],
                stdin=subprocess.DEVNULL,
                stdout=STANDARD_ERROR,  # what a user's code prints is not a command's result
                cwd=starting_folder(),
                env=os.environ | (variables or {}) | {"PYTHONPATH": os.pathsep.join(search_path())},
                **_inheriting(ends),
            )

    def send(self, request: Any) -> None:
        message = pickle.dumps(request)
        with suppress(OSError):  # it is gone or closed; `receive` says so
            self._requests.send_bytes(message)

    def receive(self, timeout: float | None = None) -> Any:
        with suppress(EOFError, OSError):
            if timeout is None or self._replies.poll(min(timeout, LONGEST_WAIT)):
                return pickle.loads(self._replies.recv_bytes())
            self.process.send_signal(SHOW_STACK or signal.SIGTERM)
            self.close()
            where = " Standard error shows where it was." if SHOW_STACK else ""
            raise ChildDiedError(
                f"gave no answer in {timeout:g} s, and was ended.{where} If it is only slow, "
                "raise worker_timeout"
            )
        self.close()
        raise ChildDiedError(f"died with the exit code {self.process.returncode}")

    def end_requests(self) -> None:
        self._requests.close()

    def hang_up(self) -> None:
        """A child ends when it finds either pipe closed, even in the middle of a long reply."""
        self.end_requests()
        self._replies.close()

    def close(self) -> None:
        self.hang_up()
        self.wait()

    def wait(self, seconds: float | None = SECONDS_TO_CLOSE) -> None:
        try:
            self.process.wait(seconds)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()


def _inheriting(handles: list[int]) -> dict[str, Any]:
    """Return the keywords of `Popen` that give a child these ends of pipes."""
    if sys.platform == "win32":
        for handle in handles:
            os.set_handle_inheritable(handle, True)
        return {"startupinfo": subprocess.STARTUPINFO(lpAttributeList={"handle_list": handles})}
    return {"pass_fds": handles}


class Parent:
    """This is a child's end of the pipes.

    Standard input is not one: on Windows, imports wait on it.
    """

    def __init__(self) -> None:
        kind = getattr(connection, "PipeConnection", connection.Connection)
        self._requests, self._replies = (kind(int(end)) for end in sys.argv[1:])
        if sys.platform != "win32":  # or a simulator's process would hide this one's death
            for end in (self._requests, self._replies):
                os.set_inheritable(end.fileno(), False)
        del sys.argv[1:]

    def guard_against_hanging(self) -> None:
        """Keep a child that outlasts the usual signals from outliving a killed parent."""

        def follow(parent: int) -> None:
            while os.getppid() == parent and psutil.pid_exists(parent):
                time.sleep(1)
            time.sleep(SECONDS_TO_CLOSE)
            os._exit(1)

        threading.Thread(target=follow, args=(os.getppid(),), daemon=True).start()
        if SHOW_STACK:
            faulthandler.register(SHOW_STACK, all_threads=False, chain=True)

    def linger(self, seconds: float) -> None:
        """Stay awake for a request that is due soon, but give way to any other process."""
        if hasattr(os, "sched_yield"):
            until = time.perf_counter() + seconds
            while time.perf_counter() < until and not select.select([self._requests], [], [], 0)[0]:
                os.sched_yield()

    def receive(self) -> Any:
        """Return None once the parent has hung up, or died."""
        with suppress(EOFError, OSError):
            return pickle.loads(self._requests.recv_bytes())
        return None

    def send(self, reply: Any) -> None:
        with suppress(BrokenPipeError):
            self._replies.send_bytes(pickle.dumps(reply))
