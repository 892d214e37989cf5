"""`sweep`."""

import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal

from canter.core.errors import OptionError
from canter.core.options import Options, Size
from canter.experiments.executors import Lost, device_kind, executor
from canter.experiments.grid import Checker, read_seeds, settings_of, to_plain
from canter.experiments.job import Job, Result
from canter.experiments.manifest import Manifest, with_original_defaults
from canter.experiments.sweeps.batches import in_batches
from canter.experiments.sweeps.results import Sweep, SweepRun
from canter.jaxutil.setup import entry_point
from canter.runs import folder
from canter.runs.metrics import last_step
from canter.system.display import readable
from canter.system.paths import PathLike, as_path
from canter.system.signals import deferred_signals
from canter.training.progress import Display

Parallel = Literal["auto", "batch", "cores"]

SECONDS_BETWEEN_LINES = 20
_KEPT = "status", "steps", "return_mean", "cost_mean", "error"


class _Parallelism(Options):
    parallel: Parallel
    jobs: Size | None


@entry_point
def sweep(
    algos: Any,
    env: Any = None,
    *,
    seeds: Any = (0, 1, 2),
    grid: dict[str, Any] | None = None,
    parallel: Parallel = "auto",
    jobs: int | None = None,
    ray_address: str | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    progress: bool = True,
    **keywords: Any,
) -> Sweep:
    """Train each algorithm with each seed, at each point of a grid of options.

    A run that fails does not end the others. Ctrl-C and SIGTERM save those in progress, and the
    same call with the same `out` goes on from there. It may add algorithms, seeds and values.

    Args:
        algos: A list of what `train` takes as `algo`, or one, or names between commas.
        env: As for `train`.
        seeds: Whole numbers, or text such as "0-9".
        grid: Values by option, as `{"gamma": [0.9, 0.99]}`. Any keyword of `train` can be varied,
            and one of the environment's as "env_kwargs.NAME".
        parallel: "batch" stacks runs in one compiled program, and "cores" gives each its own
            process. "auto" batches on a GPU what can be batched.
        jobs: How many processes run at once: by default one to a core, or to a GPU.
        ray_address: Run them as tasks on Ray: "local", or the address of a cluster.
        out: The folder for the run folders. Without it, only the scores are kept.
        overwrite: Replace the sweep in `out`.
        progress: Show progress on standard error.
        **keywords: Those of `train`, for every run.
    """
    how, display = _Parallelism(parallel=parallel, jobs=jobs), Display(progress)
    if how.parallel == "batch" and (ray_address is not None or jobs is not None):
        raise OptionError('parallel="batch" is one process, so it takes no jobs or ray_address.')
    path = None if out is None else as_path(out)
    shared = with_original_defaults(
        path and path / folder.SWEEP, {"env": env, **keywords}, overwrite
    )
    seeds, check = read_seeds(seeds), Checker()
    settings = settings_of(algos, grid, shared, len(seeds))

    planned: dict[str, dict[str, Any]] = {}
    batched: list[dict[str, Job]] = []
    apart: dict[str, Job] = {}
    for setting in settings:
        whose = f"{setting.name(0).removesuffix('-seed0')}: " if len(settings) > 1 else ""
        plan, batchable = check(setting.keywords, whose)
        if how.parallel == "batch" and not batchable:
            raise OptionError(
                f'{whose}parallel="batch" needs an online algorithm on the compiled backend, with '
                "world_size=1."
            )
        kind = device_kind(plan.config.settings.device, ray_address)
        wants_batch = kind != "cpu" and ray_address is None and jobs is None
        stacked = batchable and (
            how.parallel == "batch" or (how.parallel == "auto" and wants_batch)
        )
        batched.append({})
        for seed in seeds:
            name = setting.name(seed)
            job = Job.of(setting.keywords | {"seed": seed}, path and path / name)
            fits = stacked and _has_options(job, plan.config.algo.model_dump(mode="json"))
            (batched[-1] if fits else apart)[name] = job
            planned[name] = {"algo": setting.algo, "seed": seed, "options": setting.options}

    with Manifest.opened(path, folder.SWEEP, shared, check.digests, overwrite) as manifest:
        _enter(manifest, path, planned, overwrite)
        left = {name for name in planned if manifest.runs[name]["status"] != "finished"}
        apart = {name: job for name, job in apart.items() if name in left}
        batched = [{name: job for name, job in group.items() if name in left} for group in batched]
        tell = _Announcer(display, path, len(planned), len(left))
        with deferred_signals() as signalled:
            for name, result in _carry_out(batched, apart, how, ray_address, kind, signalled, tell):
                manifest.runs[name] |= {key: getattr(result, key) for key in _KEPT}
                manifest.write()
                tell.ended(name, result)
    return Sweep(
        [
            SweepRun(
                name,
                **what,
                path=path and path / name,
                **{k: manifest.runs[name][k] for k in _KEPT},
            )
            for name, what in planned.items()
        ],
        path,
    )


def _has_options(job: Job, options: dict[str, Any]) -> bool:
    """A run that began under other presets has to go on by itself, from its own config."""
    if job.path is None or job.checkpoint is None:
        return True
    return options.items() <= folder.read_config(job.path).items()


def _enter(
    manifest: Manifest, path: Path | None, planned: dict[str, dict], overwrite: bool
) -> None:
    if path is not None:
        new = [path / name for name in planned if name not in manifest.runs]
        for run_folder in new:
            folder.check_free(run_folder, overwrite)
        old = [inner for inner in path.iterdir() if inner.name in manifest.replaced]
        for run_folder in (inner for inner in (*old, *new) if inner.is_dir()):
            with folder.locked(run_folder):
                folder.check_free(run_folder, overwrite=True)
                folder.clear(run_folder)
    waiting = {key: getattr(Result("waiting"), key) for key in _KEPT}
    for name, what in planned.items():
        before = manifest.runs.get(name, {})
        kept = before if before.get("status") in ("finished", "interrupted") else {}
        manifest.runs[name] = to_plain(what) | waiting | kept
    manifest.write()


def _carry_out(
    batched: list[dict[str, Job]],
    apart: dict[str, Job],
    how: _Parallelism,
    ray_address: str | None,
    kind: str,
    signalled: Callable[[], bool],
    tell: "_Announcer",
) -> Iterator[tuple[str, Result]]:
    if batched := [jobs for jobs in batched if jobs]:
        tell.starting(sum(map(len, batched)), "in batches")
        yield from in_batches(batched, signalled, tell.going)
    if apart and not signalled():
        with executor(ray_address, how.jobs, len(apart), kind) as places:
            tell.starting(len(apart), f"{min(places.size, len(apart))} at a time")
            for name, answer in places.answers(iter(apart.items()), signalled, tell.going):
                if isinstance(answer, Lost):
                    answer = (
                        Result("interrupted") if signalled() else Result("failed", error=answer)
                    )
                yield name, answer


class _Announcer:
    def __init__(self, display: Display, path: Path | None, total: int, left: int):
        self._display, self._path, self._total, self._ended = display, path, total, total - left
        self._spoke, self._warned = time.monotonic(), set[str]()
        if self._ended:
            self._say(f"{self._ended:,} of the {total:,} runs in {path} have finished already.")

    def starting(self, count: int, how: str) -> None:
        self._say(f"Training {count:,} run{'s' * (count != 1)}, {how}.")

    def going(self, names: list[str]) -> None:
        if names and time.monotonic() > self._spoke + SECONDS_BETWEEN_LINES:
            step = self._path and last_step(self._path / names[0] / folder.METRICS)
            where = f"; {names[0]} is at step {step:,}" if step else ""
            self._say(f"{self._ended:,}/{self._total:,}  {len(names):,} running{where}")

    def ended(self, name: str, result: Result) -> None:
        if result.status == "interrupted":
            return
        self._ended += 1
        means = {"return": result.return_mean, "cost": result.cost_mean}
        scores = ", ".join(f"{word} {readable(x)}" for word, x in means.items() if x is not None)
        outcome = f"failed: {result.error}" if result.error else scores or "finished"
        self._say(f"{self._ended:,}/{self._total:,}  {name}  {outcome}")
        for text in (text for text in result.warnings if text not in self._warned):
            self._warned.add(text)
            warnings.warn(f"{name}: {text}", stacklevel=3)

    def _say(self, text: str) -> None:
        self._spoke = time.monotonic()
        self._display.note(text)
