"""Reaching Ray, and sending it work."""

import os
import pickle
import signal
import socket
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from canter.core.errors import OptionError
from canter.system.environment import with_variables
from canter.system.extras import import_extra
from canter.system.paths import starting_folder
from canter.system.processes import pickled, search_path

LOCAL = "local"
SECONDS_TO_ANSWER = 20

_QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_DEDUP_LOGS": "0"}
_WHEN_LOCAL = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # keeps it on loopback; on every system
    "RAY_worker_niceness": "0",  # or any other busy program starves the workers
}


@contextmanager
def connected(address: str | None, what: str) -> Iterator[Any]:
    """Yield the `ray` module. A Ray that the user has started is used, and left running."""
    if not isinstance(address, str | None):
        raise OptionError(f'ray_address must be "{LOCAL}" or an address, not {address!r}.')
    local = address in (None, LOCAL)
    with with_variables(_QUIET | (_WHEN_LOCAL if local else {})), _keeping_sigterm():
        ray = import_extra("ray", what, "ray")
        started = not ray.is_initialized()
        if started and local:
            with _off_the_network(ray), warnings.catch_warnings():
                warnings.filterwarnings("ignore", "os.fork")  # JAX's; an exec follows at once
                ray.init(LOCAL, include_dashboard=False, logging_level="ERROR")
        elif started:
            try:
                _knock(str(address))
                ray.init(address, logging_level="ERROR")
            except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
                raise OptionError(f"Cannot join Ray at {address!r}: {error}") from error
    try:
        yield ray
    finally:
        if started:
            ray.shutdown()


@contextmanager
def _off_the_network(ray: Any) -> Iterator[None]:
    """Change two private parts of Ray while it starts, and refuse to start if either is gone.

    Ray reads its variable for loopback when it is imported, which the user's program may have done.
    And without a dashboard, all that its API server does is to ask each cloud's metadata address
    where it runs, even with usage reporting off.
    """
    try:
        constants, node = ray._private.ray_constants, ray._private.node.Node
        before = constants.ENABLE_RAY_CLUSTER, node.start_api_server
    except AttributeError:
        raise OptionError(
            f"Canter cannot keep Ray {ray.__version__} off the network. Start it yourself with "
            "ray.init, and Canter uses that."
        ) from None
    constants.ENABLE_RAY_CLUSTER, node.start_api_server = False, lambda *_, **__: None
    try:
        yield
    finally:
        constants.ENABLE_RAY_CLUSTER, node.start_api_server = before


def _knock(address: str) -> None:
    """Ray itself goes on trying a wrong address for many minutes."""
    parts = urlsplit(address if "//" in address else f"//{address}")
    if parts.hostname and parts.port:
        socket.create_connection((parts.hostname, parts.port), SECONDS_TO_ANSWER).close()


@contextmanager
def _keeping_sigterm() -> Iterator[None]:
    """Ray would have it end the process at once, before anything is saved."""
    before = signal.getsignal(signal.SIGTERM)
    yield
    if before is not None and signal.getsignal(signal.SIGTERM) is not before:
        signal.signal(signal.SIGTERM, before)


class Payload(NamedTuple):
    """This is a value for a process of Ray's, which may first have to be told where modules are."""

    content: bytes
    search_path: list[str]
    folder: Path
    variables: dict[str, str]  # for JAX, which the content is the first to import

    @classmethod
    def of(cls, value: Any, what: str, variables: dict[str, str]) -> "Payload":
        return cls(pickled(value, what), search_path(), starting_folder(), variables)

    def opened(self) -> Any:
        os.environ.update(self.variables)
        sys.path.extend(entry for entry in self.search_path if entry not in sys.path)
        with suppress(OSError):  # another machine need not have it
            os.chdir(self.folder)
        return pickle.loads(self.content)


def run_payload(payload: Payload) -> Any:
    return payload.opened()()


def thread_limit(threads: int) -> dict[str, str]:
    """Processes that share a machine slow each other badly if each takes a thread for each core."""
    return dict.fromkeys(("PJRT_NPROC", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads))
