"""Memory and time stay within bounds, however long a run is and whatever machine it has."""

import os
import tracemalloc

import pytest
from helpers import train_small
from jax._src.compilation_cache import compress_executable

import canter
from canter.jaxutil import compilation_cache
from canter.runs import metrics
from canter.runs.outline import MOST_ROWS, Outline
from canter.system import machine
from canter.testing.jax_tasks import Drift
from canter.testing.subject import checkpoint_of, same_arrays
from canter.training import checkpoint


def test_an_outline_stays_small_and_keeps_the_best_and_the_last():
    def row(step):
        score = {12_345: 9, 54_321: 10}.get(step, 0)
        return {"step": step, "eval/return": score, "eval/cost": score}

    steps = [row["step"] for row in Outline(map(row, range(100_000)), cost_limit=9).rows()]
    assert MOST_ROWS / 2 < len(steps) < MOST_ROWS + 20
    assert (steps == sorted(steps), 12_345 in steps, steps[-1]) == (True, True, 99_999)


@pytest.mark.slow
def test_many_rows_are_read_only_when_they_are_asked_for(tmp_path, monkeypatch):
    passes, rows = [], metrics._rows
    monkeypatch.setattr(metrics, "LARGEST_HELD", 100)
    monkeypatch.setattr(metrics, "_rows", lambda *given: passes.append(given[2]) or rows(*given))
    monkeypatch.setattr("canter.training.loop.SECONDS_BETWEEN_SAVES", 0)
    run = train_small("dqn", Drift, out=tmp_path, log_every=32, checkpoint_every=64, steps=128)
    assert passes == [0]
    canter.resume(tmp_path, env=Drift, steps=160, progress=False)
    assert [row["step"] for row in run.metrics] == [32, 64, 96, 128]


@pytest.mark.slow
def test_replay_is_restored_in_parts_and_whole(tmp_path, monkeypatch):
    train_small("dqn", Drift, out=tmp_path, steps=1000, buffer_size=2**21, learning_starts=999)
    before, restore, peaks = checkpoint_of(tmp_path), checkpoint.restore, []

    def measured(*arguments):
        tracemalloc.start()
        restored = restore(*arguments)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        return restored

    monkeypatch.setattr(checkpoint, "restore", measured)
    monkeypatch.setattr(checkpoint, "BYTES_AT_ONCE", 3000)
    canter.resume(tmp_path, env=Drift, progress=False)
    assert same_arrays(before, checkpoint_of(tmp_path))
    assert peaks[0] < 2**23  # NumPy never holds the observations, which alone take twice that


@pytest.mark.parametrize(
    ("membership", "contents"),
    [
        (
            "0::/pod/own",
            {
                "pod/memory.max": 1000,
                "pod/memory.current": 700,
                "pod/memory.stat": "inactive_file 200",
            }
            | {"pod/own/memory.max": "max", "pod/own/cpu.max": "50000 100000"},
        ),
        (
            "4:memory:/docker/1\n3:cpu,cpuacct:/docker/1",
            {"memory/memory.limit_in_bytes": 1000, "memory/memory.usage_in_bytes": 700}
            | {"memory/memory.stat": "cache 9\ntotal_inactive_file 200"}
            | {"cpu,cpuacct/cpu.cfs_quota_us": 50000, "cpu,cpuacct/cpu.cfs_period_us": 100000},
        ),
    ],
)
def test_a_containers_limits_count(membership, contents, tmp_path, monkeypatch):
    for name, content in (contents | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(str(content))
    monkeypatch.setattr(machine, "GROUPS", tmp_path)
    monkeypatch.setattr(machine, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert (machine.free_bytes(), machine.cores()) == (500, 1)


def test_the_compilation_cache_is_bounded_and_heals(tmp_path, monkeypatch):
    whole = compress_executable(os.urandom(1000))
    for age, name in enumerate(["cut", "new", "older", "oldest"]):
        (file := tmp_path / f"{name}-cache").write_bytes(whole[:9] if name == "cut" else whole)
        os.utime(file, (1000 - age, 1000 - age))
    monkeypatch.setattr(compilation_cache, "LARGEST_BYTES", 2500)
    compilation_cache.tidy(tmp_path)
    assert {file.name for file in tmp_path.glob("*-cache")} == {"new-cache", "older-cache"}
