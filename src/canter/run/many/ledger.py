"""The file that marks the folder of a sweep or a study, and lets the same call go on with it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from canter.core.errors import StorageError
from canter.core.files import FORMAT, read_json, reading, write_text
from canter.run import folder
from canter.run.many.job import PLACEMENT, Status
from canter.run.many.plan import described, shown
from canter.run.migration import OLD_PRESET, with_old_preset

_FREE_TO_CHANGE = *PLACEMENT, "callback"


def essentials(keywords: dict[str, Any]) -> dict[str, Any]:
    """What must stay the same for old and new runs to belong together."""
    kept = {k: v for k, v in keywords.items() if k not in _FREE_TO_CHANGE and v is not None}
    if isinstance(kept.get("steps"), str | float):  # 1e5 is 100000
        kept["steps"] = int(float(kept["steps"]))
    return described(kept)


def as_begun(file: Path | None, keywords: dict[str, Any], overwrite: bool) -> dict[str, Any]:
    """The keywords under which new runs get the defaults and presets that the earlier ones had."""
    if file is None or overwrite or not file.exists():
        return keywords
    stored = read_json(file, "list of runs")
    with reading(file, "list of runs"):
        is_old = stored["format"] == 1 or str(stored["given"].get("preset")).startswith(OLD_PRESET)
    return with_old_preset(keywords) if is_old else keywords


class _Entry(BaseModel, defer_build=True):
    algo: str
    seed: int
    options: dict[str, Any]
    status: Status
    steps: int | None
    return_mean: float | None
    cost_mean: float | None
    error: str | None


class Ledger:
    def __init__(self, file: Path | None, given: dict[str, Any]):
        self._file, self._given = file, given
        self.runs: dict[str, dict[str, Any]] = {}
        self.replaced: list[str] = []  # the runs of the ledger that was overwritten

    @classmethod
    @contextmanager
    def opened(
        cls, path: Path | None, name: str, keywords: dict[str, Any], overwrite: bool
    ) -> Iterator["Ledger"]:
        """Holds the folder's lock."""
        ledger = cls(path and path / name, essentials(keywords))
        if path is None:
            yield ledger
            return
        if (path / folder.CONFIG).exists():
            raise StorageError(f"{path} is the folder of a single run. Choose another.")
        if not (path / name).exists():
            folder.check_free(path, overwrite)
        with folder.locked(path):
            if (path / name).exists():
                ledger._take_over(path / name, overwrite)
            yield ledger

    def write(self) -> None:
        if self._file is not None:
            content = {"format": FORMAT, "given": self._given, "runs": self.runs}
            write_text(self._file, json.dumps(content, indent=1) + "\n")

    def _take_over(self, file: Path, overwrite: bool) -> None:
        stored = read_json(file, "list of runs")
        with reading(file, "list of runs"):
            before, runs = dict(stored["given"]), stored["runs"]
            before = with_old_preset(before) if stored["format"] == 1 else before
            runs = {name: _Entry.model_validate(run).model_dump() for name, run in runs.items()}
        if overwrite:
            self.replaced = list(runs)
            return
        for key in sorted(before.keys() | self._given.keys()):
            if before.get(key) != self._given.get(key):
                old, new = (shown(x.get(key, "unset")) for x in (before, self._given))
                raise StorageError(
                    f"{file.parent} was begun with {key} {old}, and now it is {new}. Choose "
                    "another folder, or start afresh here with overwrite=True (or --overwrite)."
                )
        self.runs = runs
