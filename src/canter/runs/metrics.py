"""Rows of metrics, as JSON lines and as TensorBoard events."""

import json
import os
import re
import tempfile
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from canter.system.files import reading, writing

Row = dict[str, float]

LONGEST_ROW = 2**20  # bytes
LARGEST_HELD = 2**22  # bytes of rows, which a finished run keeps in memory


class MetricsLog:
    """Rows live in a file even without a run folder, so that a long run's memory stays flat."""

    def __init__(self, path: Path | None, keep_bytes: int = 0, keep_steps: int = 0):
        """A resumed run drops the rows that came after its checkpoint, as it will repeat them."""
        self._path = path or Path(tempfile.gettempdir())
        self._file: IO[bytes]
        self._events: _Events | None = None
        with writing(self._path):
            if path is None:
                self._file = tempfile.SpooledTemporaryFile(2**20)  # noqa: SIM115
                return
            self._file = path.open("a+b")
            start = self._file.seek(max(min(keep_bytes, self._file.tell()) - LONGEST_ROW, 0))
            self._file.truncate(start + self._file.read(keep_bytes - start).rfind(b"\n") + 1)
            self._events = _Events(path.parent, keep_steps)

    def write(self, row: Row) -> None:
        with writing(self._path):
            self._file.seek(0, os.SEEK_END)
            self._file.write(json.dumps(row).encode() + b"\n")
            self._file.flush()
            if self._events is not None:
                self._events.write(row)

    def settle(self) -> int:
        """Make sure that the rows so far are on the disk, and return their length."""
        with writing(self._path):
            os.fsync(self._file.fileno())
            return self._file.seek(0, os.SEEK_END)

    def rows(self) -> Iterator[Row]:
        return _rows(self._file, self._path, self._file.seek(0, os.SEEK_END))

    def lasting(self) -> Callable[[], list[Row]]:
        """Return a function that gives the rows so far, also after `close`.

        Many are read only when they are asked for.
        """
        size = self._file.seek(0, os.SEEK_END)
        if size <= LARGEST_HELD:
            return list(self.rows()).copy
        file, path = os.fdopen(os.dup(self._file.fileno()), "rb"), self._path

        def read() -> list[Row]:
            return list(_rows(file, path, size))

        weakref.finalize(read, file.close)
        return read

    def close(self) -> None:
        with writing(self._path):
            self._file.close()
            if self._events is not None:
                self._events.close()


def _rows(file: IO[bytes], path: Path, size: int) -> Iterator[Row]:
    with reading(path, "file of metrics"):
        file.seek(0)
        while file.tell() < size and (line := file.readline()):
            if line.strip():
                yield json.loads(line)


def last_step(path: Path) -> int | None:
    """Return the last step of a run that another process is writing."""
    with suppress(OSError), path.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - 2**14, 0))
        return max(map(int, re.findall(rb'\{"step": (\d+),', file.read())), default=None)
    return None


class _Events:
    """It writes in this thread, unlike `SummaryWriter`, so that a full disk is seen."""

    def __init__(self, folder: Path, keep_steps: int):
        from tensorboardX.proto import event_pb2, summary_pb2
        from tensorboardX.record_writer import RecordWriter

        self._event, self._summary = event_pb2.Event, summary_pb2.Summary
        name = f"events.out.tfevents.{time.time_ns() // 1000}.canter"
        self._records = RecordWriter(str(folder.resolve() / name))
        self._record(file_version="brain.Event:2")
        # Tells TensorBoard to forget what an earlier file holds from this step on.
        start = event_pb2.SessionLog(status=event_pb2.SessionLog.START)
        self._record(step=keep_steps + 1, session_log=start)

    def write(self, row: Row) -> None:
        values = [{"tag": k, "simple_value": v} for k, v in row.items() if k != "step"]
        self._record(step=row["step"], summary=self._summary(value=values))

    def _record(self, **fields: object) -> None:
        self._records.write(self._event(wall_time=time.time(), **fields).SerializeToString())
        self._records.flush()

    def close(self) -> None:
        self._records.close()
