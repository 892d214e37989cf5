"""Other libraries' settings in Canter's terms."""

from typing import Any, NamedTuple


class Translation(NamedTuple):
    config: dict[str, Any]
    notes: list[str]  # each names a setting that was left out or changed
