"""The memory and cores that this process may use, also inside a container."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

MEMBERSHIP, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")

# In cgroup v2 and v1: the limit, the use, and the part of it that is a cache which gives way.
_MEMORY_FILES = (
    ("memory.max", "memory.current", "inactive_file"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)
_CPU_FILES = ("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us")


def free_bytes() -> int:
    free = [psutil.virtual_memory().available]
    for group in _groups("memory"):
        for limit, used, cached in _MEMORY_FILES:
            with suppress(OSError, ValueError):  # there is no such limit
                room = int(_words(group, limit)[0]) - int(_words(group, used)[0])
                stats = _words(group, "memory.stat")
                free.append(room + int(stats[stats.index(cached) + 1]))
    return max(min(free), 0)


def cores() -> int:
    pinned = hasattr(os, "sched_getaffinity")
    counts = [len(os.sched_getaffinity(0)) if pinned else os.cpu_count() or 1]
    for group in _groups("cpu"):
        for names in _CPU_FILES:
            with suppress(OSError, ValueError):
                quota, period = map(int, _words(group, *names))
                counts += [math.ceil(quota / period)] if quota > 0 else []
    return min(counts)


def _groups(controller: str) -> Iterator[Path]:
    """This process's control group and those around it, any of which may hold a limit."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(name.lstrip("/"))
            yield from (GROUPS / controllers / group for group in (own, *own.parents))


def _words(group: Path, *names: str) -> list[str]:
    return [word for name in names for word in (group / name).read_text().split()]
