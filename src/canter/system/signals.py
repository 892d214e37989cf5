"""Signals stop a run at a point where it can be saved. All but Ctrl-C then end the process."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any

_NAMES = "SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"
STOPPING = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]


class _Thread(threading.local):
    """Only the main thread gets signals, so only its values matter to them."""

    holders = 0
    shields = 0
    terminating: int | None = None
    mask: Any = None


_thread = _Thread()
_replaced: dict[int, Any] = {}  # the handlers from before Canter's, which a fork gets back


@contextmanager
def handling(handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    """A signal that is ignored, as under nohup, stays so."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    numbers = [n for n in STOPPING if on_main_thread and signal.getsignal(n) != signal.SIG_IGN]
    before = {number: signal.signal(number, handler) or signal.SIG_DFL for number in numbers}
    outermost = before.keys() - _replaced.keys()
    _replaced.update({number: before[number] for number in outermost})
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)
        for number in outermost:
            _replaced.pop(number, None)


@contextmanager
def deferred_signals() -> Iterator[Callable[[], bool]]:
    """Yield a function that tells whether a signal has come. A second Ctrl-C does not wait."""
    received: list[int] = []

    def remember(number: int, frame: FrameType | None) -> None:
        if number != signal.SIGINT:
            _thread.terminating = number
        elif number in received and not _thread.shields:
            raise KeyboardInterrupt
        received.append(number)

    with handling(remember):
        yield lambda: bool(received)


@contextmanager
def shielded() -> Iterator[None]:
    """Within `deferred_signals`, not even a second Ctrl-C cuts this short."""
    _thread.shields += 1
    try:
        yield
    finally:
        _thread.shields -= 1


@contextmanager
def holding_termination(*, for_good: bool = False) -> Iterator[None]:
    """The outermost of these passes a deferred SIGTERM or SIGHUP on, once all has been closed.

    `for_good` is for a program that ends by itself.
    """
    _thread.holders += 1
    try:
        yield
    finally:
        _thread.holders -= 1
        if not _thread.holders:
            number, _thread.terminating = _thread.terminating, None
            if number is not None and not for_good:
                with suppress(OSError, ValueError, AttributeError):  # its terminal may be gone
                    sys.stdout.flush()
                signal.raise_signal(number)


def _before_fork() -> None:
    _thread.mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOPPING) if _replaced else None


def _after_fork() -> None:
    if _thread.mask is not None:
        signal.pthread_sigmask(signal.SIG_SETMASK, _thread.mask)


def _in_fork() -> None:
    """A process that an environment starts must end when it is told to."""
    while _replaced:
        signal.signal(*_replaced.popitem())
    _after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_fork)
