"""Running many small trainings, one to a core."""

import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import psutil

# Apart from the seeds that presets are tuned with: 10 and up to train, and 500 and up to evaluate.
TRAINING_SEEDS = 0, 1, 2
EVALUATION_SEED = 1_000_000
EVALUATION_EPISODES = 100


def _claim(cores: Any) -> None:
    core = cores.get()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {core})


def on_all_cores(work: Callable[[Any], Any], jobs: Sequence[Any]) -> Iterator[Any]:
    """The results, as they come. `work`'s module must not have started JAX on import."""
    context = multiprocessing.get_context("spawn")
    pinnable = hasattr(os, "sched_getaffinity")
    mine = sorted(os.sched_getaffinity(0)) if pinnable else range(psutil.cpu_count())
    cores = context.Queue()
    for core in mine:
        cores.put(core)
    with context.Pool(len(mine), _claim, (cores,)) as pool:
        yield from pool.imap_unordered(work, jobs)
