"""`resume`."""

import time
import warnings
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from canter.core.errors import DataError, EnvError, OptionError, StorageError
from canter.core.files import reading
from canter.core.keywords import merged
from canter.core.names import name_of, take_again
from canter.core.options import refuse_unknown
from canter.core.paths import PathLike, as_path
from canter.data.dataset import Dataset
from canter.envs.pool import global_generators
from canter.envs.source import Source
from canter.run import checkpoint, folder, launch
from canter.run.assembly import Assembly
from canter.run.changes import as_sentence, task_changes
from canter.run.config import Config, Settings
from canter.run.devices import Devices
from canter.run.entry import entry_point
from canter.run.loop import Callback, Loop
from canter.run.metrics import MetricsLog
from canter.run.origin import Origin, encoder_again
from canter.run.progress import Display
from canter.run.result import Run
from canter.run.runtime import Stream, derived_seed

_SETTLED_AT_THE_START = {"steps", "seed", "validation"}


@entry_point
def resume(
    path: PathLike,
    *,
    steps: int | None = None,
    algo: Any = None,
    encoder: Any = None,
    env: Any = None,
    env_kwargs: dict[str, Any] | None = None,
    eval_env: Any = None,
    data: Dataset | PathLike | None = None,
    data_kwargs: dict[str, Any] | None = None,
    bounds: Any = None,
    trust: bool = False,
    ray_address: str | None = None,
    progress: bool = True,
    callback: Callback | None = None,
    **options: Any,
) -> Run:
    """Continue a run from its checkpoint, to `steps` in total: by default, as many as planned.

    What came from your own code is stored by name only. Pass it again by the keyword that `train`
    had, or let Canter import the stored names with `trust=True`. `options` may change where the
    run computes and collects, and how often it logs, evaluates and saves. New `env_kwargs` join the
    stored ones; a change of the task is announced and recorded. A data set is read again
    from its path, or from `data`, and must be unchanged.
    """
    started, path = time.perf_counter(), as_path(path)
    refuse_unknown(options, Settings.model_fields.keys() - _SETTLED_AT_THE_START, "resume")
    stored = folder.read_config(path)
    with reading(path / folder.CONFIG, "config"):
        origin = Origin.from_json(stored)
        algorithm = origin.algorithm(algo, trust)
        config = Config.from_json(stored, algorithm, encoder_again(stored, encoder, algo, trust))
    env = take_again("env", origin.env, env, trust)
    env_kwargs = origin.keywords_for(env, env_kwargs)
    preprocess = origin.preprocess_of(env)
    data, data_kwargs = _data_again(config, data, data_kwargs)
    launch.check_inputs(type(config.algo), env, data, callback)
    if origin.bounds is None and bounds is not None:
        raise OptionError("This run has no bounds. To add some, train a new one with init=.")
    bounds = take_again("bounds", origin.bounds, bounds, trust)
    options |= {} if steps is None else {"steps": steps}
    settings = Settings(**config.settings.model_dump() | options)
    eval_env = take_again("eval_env", config.eval_env, eval_env, trust)

    leads = Devices(settings.device, settings.world_size).leads
    display = Display(progress and leads)

    with ExitStack() as stack:
        if leads:
            stack.enter_context(folder.locked(path))
        notes = _checkpoint_notes(path, config)
        done = notes.steps if notes else 0
        if settings.steps < min(done, config.settings.steps):
            raise OptionError(f"{path} is at step {done:,} already, and steps counts from 0.")
        code = {"env": env, "eval_env": eval_env, "bounds": bounds}
        digests = {k: x for k, x in config.digests.items() if k not in code}
        digests |= launch.digests_of(code, None, None)
        source = None if env is None else stack.enter_context(Source(env, env_kwargs, preprocess))
        settings = settings.settled(config.algo, source, eval_env is not None)
        if notes and stored["format"] == 1 and not isinstance(data, Dataset | None):
            data_kwargs = _as_first_read(data, data_kwargs, notes.data_digest)
        dataset = launch.open_data(data, data_kwargs)
        stack.enter_context(
            global_generators(derived_seed(settings.seed, Stream.ENVIRONMENT, done))
        )
        if notes and source:
            notes.spec.check_fits(source.spec, "the environment")
            source.spec = source.spec.ordered_as(notes.spec)
        where, earlier = (config.backend, ray_address), notes.spec if notes else None
        assembly = launch.assemble(
            stack, config.algo, settings, source, dataset, bounds, *where, earlier, done
        )
        if notes:
            check_unchanged(assembly, notes)
        before, config = (
            config,
            replace(
                config,
                settings=settings,
                origin=Origin.of(
                    config.algo,
                    env,
                    env_kwargs,
                    bounds,
                    origin.preprocess,
                    settings.max_episode_steps,
                    digests.get("env"),
                ),
                eval_env=config.eval_env if eval_env is None else name_of(eval_env),
                data=launch.name_of_data(data),
                data_kwargs=data_kwargs,
                digests=digests | launch.digests_of({}, dataset, None),
            ),
        )
        changes = [{"step": done, **change} for change in task_changes(before, config)]
        if stored["format"] == 1 and config.origin.keywords_for(eval_env, None):
            had = {"before": "without env_kwargs", "after": "with them"}
            changes.append({"step": done, "name": "eval_env", **had})
        config = replace(config, changes=config.changes + changes)
        evaluator = launch.make_evaluator(stack, assembly, source, eval_env, config)
        for change in changes:
            display.note(f"{as_sentence(change)} The best policy is judged anew.")
        if done >= settings.steps:
            display.note(f"{path} is complete at step {done:,}. Give more steps to go on.")
        else:
            restart = "" if config.backend == "compiled" else " The episodes in progress restart."
            display.note(f"Resuming {path} at step {done:,} of {settings.steps:,}.{restart}")

        compiling = time.perf_counter()
        ready = assembly.restored(path / folder.CHECKPOINT) if notes else assembly.fresh({})
        ready.reports_cost |= bool(notes and notes.reports_cost)
        compile_seconds = time.perf_counter() - compiling
        out = path if leads else None
        log = MetricsLog(out and out / folder.METRICS, notes.metrics_bytes if notes else 0, done)
        stack.callback(log.close)
        loop = Loop(config, ready, assembly.actor, evaluator, log, display, out, callback)
        loop.row_is_due = bool(notes and notes.row_is_due)
        if changes:  # before the config says so, in case of a kill between the two
            loop.judge_best_anew()
        if out is not None:
            folder.write_config(out, config.to_json())
        return launch.finish(loop, started, compile_seconds)


def _checkpoint_notes(path: Path, config: Config) -> checkpoint.Notes | None:
    """None for a run that was killed before its first step, and so can simply start again."""
    if (path / folder.CHECKPOINT).exists():
        notes = checkpoint.read_notes(path / folder.CHECKPOINT)
        if notes.run not in (None, own := checkpoint.run_name(config)):
            raise StorageError(
                f"{path / folder.CHECKPOINT} is from another run: {notes.run}, and not {own}."
            )
        return notes
    if (path / folder.LATEST).exists() or config.init is not None:
        raise StorageError(f"{path} has no {folder.CHECKPOINT} to resume from.")
    return None


def _data_again(config: Config, data: Any, data_kwargs: Any) -> tuple[Any, Any]:
    """The stored keywords go with a path, wherever the file is now."""
    if data is None and config.data is not None and config.data.startswith("<"):
        raise StorageError("This run was given a Dataset from memory. Pass it again as data=.")
    data = config.data if data is None else data
    if isinstance(data, Dataset | None):
        return data, data_kwargs
    stored = config.data_kwargs
    if isinstance(stored, dict):
        stored = {name: value for name, value in stored.items() if name != "download"}
    return data, merged("data_kwargs", stored, data_kwargs)


def _as_first_read(data: Any, data_kwargs: Any, digest: str | None) -> Any:
    """The keywords that read a log as format 1 did, which took no column for the time."""
    columns = {**((data_kwargs or {}).get("columns") or {}), "time": None}
    with suppress(DataError), warnings.catch_warnings(action="ignore"):
        dataset = launch.open_data(data, data_kwargs)
        if dataset is None or dataset._digest() == digest or "time" not in dataset.columns:
            return data_kwargs
    return (data_kwargs or {}) | {"columns": columns} if as_path(data).is_file() else data_kwargs


def check_unchanged(assembly: Assembly, notes: checkpoint.Notes) -> None:
    spec = assembly.learner.spec
    if assembly.data_digest != notes.data_digest:
        raise DataError(
            "This is not the data that the run began with. To go on with other data, train a new "
            "run with init=."
        )
    if notes.spec.actions_inferred and not spec.actions_inferred:
        raise OptionError("This run had no environment. To add one, train a new run with init=.")
    notes.spec.check_fits(spec, "the environment")
    if spec.bounded and not np.array_equal(spec.bounds_order, notes.spec.bounds_order):  # type: ignore[arg-type]
        raise EnvError(
            f"The run's bounds go by the order of {notes.spec.action_space}, but the environment's "
            f"is now {spec.action_space}. Put the parts back in their order."
        )
    if (spec.masked, spec.padded) != (notes.spec.masked, notes.spec.padded):
        raise EnvError("The environment differs from the run's in its masks or autoreset mode.")
