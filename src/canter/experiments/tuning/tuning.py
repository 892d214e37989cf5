"""`tune`."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from canter.core.algorithm import Algorithm
from canter.core.errors import OptionError
from canter.core.options import Options, Size
from canter.experiments.executors import Lost, device_kind, executor
from canter.experiments.grid import (
    MOST_RUNS,
    Checker,
    as_text,
    check_keywords,
    label,
    merged,
    read_seeds,
)
from canter.experiments.job import Job
from canter.experiments.manifest import Manifest, essentials, with_original_defaults
from canter.experiments.tuning.search import Space, read_space, usual_space
from canter.experiments.tuning.study import JOURNAL, Study, Trial
from canter.experiments.tuning.trial import MARKS, Attempt, Verdict
from canter.jaxutil.setup import entry_point
from canter.policy.metadata import Metadata
from canter.runs import folder
from canter.runs.config import given_options
from canter.system.display import readable
from canter.system.extras import import_extra
from canter.system.files import FORMAT, write_text, writing
from canter.system.paths import PathLike, as_path
from canter.system.signals import deferred_signals
from canter.training.plan import Plan
from canter.training.progress import Display

BEST = "best.yaml"


class _Effort(Options):
    trials: Size
    jobs: Size | None
    prune: bool


@dataclass(frozen=True)
class Tuning:
    """This is what a search found.

    Attributes:
        trials: All that have ended, those from before a pause included.
        best: The finished trial with the highest return, or None.
        config: The keywords of `train` that repeat the best trial, or None.
        path, config_path: The study's folder, and its file for `train --config`; or None.
        interrupted: Whether Ctrl-C ended it.
    """

    trials: list[Trial]
    best: Trial | None
    config: dict[str, Any] | None
    path: Path | None
    config_path: Path | None
    interrupted: bool


@entry_point
def tune(
    algo: Any,
    env: Any = None,
    *,
    search: dict[str, Any] | None = None,
    trials: int = 20,
    seeds: Any = (100, 101, 102),
    prune: bool = True,
    jobs: int | None = None,
    ray_address: str | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    progress: bool = True,
    **keywords: Any,
) -> Tuning:
    """Search for the options under which the last policy's return, over the seeds, is highest.

    The first trial changes nothing, and shows what there is to beat. Under a cost limit, only a
    trial that keeps it can be the best. The same call with the same `out` goes on with the study,
    up to `trials` in all.

    Args:
        algo, env: As for `train`.
        search: By option, a list of values, or a range as "0.9..0.99" or "log:1e-4..1e-2". By
            default, the usual options of the algorithm that you have not set.
        trials: How many sets of options to try.
        seeds: Those of each trial: whole numbers, or text such as "100-104".
        prune: End a trial whose best return so far is below the median of the finished ones.
        jobs, ray_address: As for `sweep`.
        out: The folder for the study and for best.yaml. Without it, nothing is written.
        overwrite: Replace the study in `out`.
        progress: Show progress on standard error.
        **keywords: Those of `train`, for every trial.
    """
    optuna, display = import_extra("optuna", "tune", "tune"), Display(progress)
    effort, seeds = _Effort(trials=trials, jobs=jobs, prune=prune), read_seeds(seeds)
    if effort.trials * len(seeds) > MOST_RUNS:
        raise OptionError(f"A search has at most {MOST_RUNS:,} runs: trials times seeds.")
    path, check = None if out is None else as_path(out), Checker()
    shared = with_original_defaults(
        path and path / folder.STUDY, {"env": env, **keywords}, overwrite
    )
    if env is None and keywords.get("eval_env") is None:
        raise OptionError("tune compares returns, so it needs an environment. Name one after algo.")
    if path is not None and not (path / folder.STUDY).exists():
        for file in (path / name for name in (JOURNAL, BEST) if (path / name).exists()):
            folder.refuse_foreign(file)
    check_keywords(shared, search if isinstance(search, dict) else ())
    start = check(shared | {"algo": algo})[0]
    if start.factory is None or not start.config.settings.eval_every:
        raise OptionError(
            "tune compares evaluations. Give an environment that can be copied, or an eval_env, "
            "and do not set eval_every to 0."
        )

    def checked(options: dict[str, Any]) -> Plan:
        return check(merged(shared, options) | {"algo": algo})[0]

    fixed = shared | (algo.model_dump(exclude_unset=True) if isinstance(algo, Algorithm) else {})
    space = usual_space(start, fixed, checked) if search is None else read_space(search, checked)
    ranges = {name: str(values) for name, values in space.items()}
    given = shared | {"algo": label(algo), "seeds": seeds, "search": ranges}
    kind = device_kind(start.config.settings.device, ray_address)

    with ExitStack() as stack:
        stack.callback(optuna.logging.set_verbosity, optuna.logging.get_verbosity())
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        manifest = stack.enter_context(
            Manifest.opened(path, folder.STUDY, given, check.digests, overwrite)
        )
        if path is not None and overwrite:
            with writing(path):
                for name in (JOURNAL, BEST):
                    (path / name).unlink(missing_ok=True)
        manifest.write()
        study = Study(optuna, path, space)
        left = effort.trials - len(study.ended())

        def attempts() -> Iterator[tuple[Any, Attempt]]:
            every = {"eval_every": max(start.config.settings.steps // MARKS, 1)}
            for _ in range(left):
                trial, options = study.ask()
                job = Job.of(every | merged(shared, options) | {"algo": algo})
                others = study.finished() if effort.prune and trial.number else None
                yield trial, Attempt(job, seeds, start.config.algo.cost_limit, others)

        signalled = stack.enter_context(deferred_signals())
        _announce(display, space, effort.trials, left, seeds, start)
        if left > 0:
            places = stack.enter_context(executor(ray_address, effort.jobs, left, kind))
            for trial, verdict in places.answers(attempts(), signalled):
                if isinstance(verdict, Lost):
                    status: Any = "interrupted" if signalled() else "failed"
                    verdict = Verdict(status, [], [], {}, str(verdict))
                if verdict.status != "interrupted":  # such a trial stays open, and is run again
                    display.note(_line(study.tell(trial, verdict), study.best()))
                    _keep_best(path, study.best(), algo, shared, start)
        config_path = _keep_best(path, study.best(), algo, shared, start)
        ended, best = study.ended(), study.best()
    config = None if best is None else {"algo": algo} | merged(shared, best.options)
    return Tuning(ended, best, config, path, config_path, len(ended) < effort.trials)


def _announce(
    display: Display, space: Space, trials: int, left: int, seeds: list[int], start: Plan
) -> None:
    if left < trials:
        display.note(f"{trials - left:,} trials have ended already.")
    if left > 0:
        each = f"{len(seeds)} run{'s' * (len(seeds) != 1)} of {start.config.settings.steps:,} steps"
        display.note(f"Trying {left:,} sets of options, each with up to {each}.")
        display.note("\n".join(f"  {name}={values}" for name, values in space.items()))


def _line(trial: Trial, best: Trial | None) -> str:
    options = " ".join(f"{name}={as_text(value)}" for name, value in trial.options.items())
    outcome = f"failed: {trial.error}" if trial.error else trial.status
    if trial.return_mean is not None:
        cost = "" if trial.cost_mean is None else f", cost {readable(trial.cost_mean)}"
        over = ", over the limit" if trial.status == "over_limit" else ""
        leads = ", the best so far" * (trial == best)
        outcome = f"return {readable(trial.return_mean)}{cost}{over}{leads}"
    return f"Trial {trial.number} ({options or 'as given'}): {outcome}"


def _keep_best(
    path: Path | None, best: Trial | None, algo: Any, shared: dict[str, Any], start: Plan
) -> Path | None:
    """What cannot be imported by name is left out, and has to be passed again."""
    if path is None or best is None:
        return None
    name = Metadata.of(start.config.algo, None, None, None, None).algo
    keywords = essentials(
        {"algo": name} | given_options(algo, {})[1] | merged(shared, best.options)
    )
    named = {k: v for k, v in keywords.items() if not (isinstance(v, str) and v.startswith("<"))}
    heading = f"# Trial {best.number}, whose mean return was {best.return_mean:.6g}.\n"
    write_text(path / BEST, heading + yaml.safe_dump({"format": FORMAT} | named, sort_keys=False))
    return path / BEST
