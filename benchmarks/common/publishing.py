"""Putting measured figures into the docs."""

import platform
import re
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

import psutil

HERE = Path(__file__).resolve().parents[1]
DOCS = HERE.parent / "docs"


def table(headings: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    headings = list(headings)
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def number(value: float, digits: int = 0) -> str:
    return f"{value:,.{digits}f}".replace("-", "−")


def machine() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return (
        f"{psutil.cpu_count()} cores ({model[1] if model else platform.machine()}), Python "
        f"{platform.python_version()}, JAX {version('jax')}, Gymnasium {version('gymnasium')}"
    )


def publish(page: str, section: str, text: str) -> None:
    """Replace what stands between a page's `<!-- section -->` and `<!-- /section -->`."""
    path, start, end = DOCS / page, f"<!-- {section} -->", f"<!-- /{section} -->"
    content = path.read_text(encoding="utf-8")
    before, after = content[: content.index(start)], content[content.index(end) :]
    path.write_text(f"{before}{start}\n{text}\n{after}", encoding="utf-8")
