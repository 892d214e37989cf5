"""The file that marks the folder of a sweep or a study, and lets the same call go on with it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from canter.core.credentials import redacted
from canter.core.errors import StorageError
from canter.experiments.grid import as_text, to_plain
from canter.experiments.job import PLACEMENT, Status
from canter.runs import folder
from canter.runs.migration import OLD_PRESET, with_old_preset
from canter.system.files import FORMAT, read_json, reading, write_text

_FREE_TO_CHANGE = *PLACEMENT, "callback"


def essentials(keywords: dict[str, Any]) -> dict[str, Any]:
    """Return what must stay the same for old and new runs to belong together."""
    kept = {k: v for k, v in keywords.items() if k not in _FREE_TO_CHANGE and v is not None}
    if isinstance(kept.get("steps"), str | float):  # 1e5 is 100000
        kept["steps"] = int(float(kept["steps"]))
    return to_plain(kept)


def with_original_defaults(
    file: Path | None, keywords: dict[str, Any], overwrite: bool
) -> dict[str, Any]:
    """Return the keywords under which new runs get the defaults and presets that the earlier ones
    had.
    """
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


class Manifest:
    def __init__(self, file: Path | None, given: dict[str, Any], digests: dict[str, str]):
        self._file, self._given, self._digests = file, given, digests
        self.runs: dict[str, dict[str, Any]] = {}
        self.replaced: list[str] = []  # the runs of the ledger that was overwritten

    @classmethod
    @contextmanager
    def opened(
        cls,
        path: Path | None,
        name: str,
        keywords: dict[str, Any],
        digests: dict[str, str],
        overwrite: bool,
    ) -> Iterator["Manifest"]:
        """Hold the folder's lock."""
        manifest = cls(path and path / name, essentials(keywords), dict(digests))
        if path is None:
            yield manifest
            return
        folder.check_kind(path, name)
        if not (path / name).exists():
            folder.check_empty(path, overwrite)
        with folder.locked(path):
            if (path / name).exists():
                manifest._take_over(path / name, overwrite)
            yield manifest

    def write(self) -> None:
        if self._file is not None:
            content = {
                "format": FORMAT,
                "given": self._given,
                "digests": self._digests,
                "runs": self.runs,
            }
            write_text(self._file, json.dumps(content, indent=1) + "\n")

    def _take_over(self, file: Path, overwrite: bool) -> None:
        stored = read_json(file, "list of runs")
        with reading(file, "list of runs"):
            before, runs = redacted(dict(stored["given"])), stored["runs"]
            digests = dict(stored.get("digests", {}))
            before = with_old_preset(before) if stored["format"] == 1 else before
            runs = {name: _Entry.model_validate(run).model_dump() for name, run in runs.items()}
        if overwrite:
            self.replaced = list(runs)
            return
        changes = [
            f"with {key} {as_text(before.get(key, 'unset'))}, and now it is "
            f"{as_text(self._given.get(key, 'unset'))}"
            for key in sorted(before.keys() | self._given.keys())
            if before.get(key) != self._given.get(key)
        ]
        changed = (name for name, x in digests.items() if self._digests.get(name, x) != x)
        for change in [*changes, *(f"with {name}, which has changed since" for name in changed)]:
            raise StorageError(
                f"{file.parent} was begun {change}. Choose another folder, or start afresh here "
                "with overwrite=True (or --overwrite)."
            )
        self.runs, self._digests = runs, self._digests | digests
