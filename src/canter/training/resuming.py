"""`resume`."""

import time
import warnings
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from canter.core.errors import DataError, OptionError, StorageError
from canter.core.names import name_of
from canter.core.options import refuse_unknown
from canter.datasets.dataset import Dataset
from canter.envs.factory import EnvFactory
from canter.jaxutil.devices import Devices
from canter.jaxutil.setup import entry_point
from canter.policy.metadata import Metadata, encoder_again
from canter.runs import folder
from canter.runs.changes import Change, as_sentence, task_changes
from canter.runs.config import Config, Settings
from canter.runs.result import Run
from canter.system.files import reading
from canter.system.imports import take_again
from canter.system.keywords import merged
from canter.system.paths import PathLike, as_path
from canter.training import checkpoint
from canter.training.inputs import check_inputs, digests_of, name_of_data, open_data
from canter.training.loop import Callback
from canter.training.plan import Plan
from canter.training.progress import Display
from canter.training.startup import prepare, run_to_the_end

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
        metadata = Metadata.from_json(stored)
        algorithm = metadata.algorithm(algo, trust)
        config = Config.from_json(stored, algorithm, encoder_again(stored, encoder, algo, trust))
    env = take_again("env", metadata.env, env, trust)
    env_kwargs = metadata.keywords_for(env, env_kwargs)
    preprocess = metadata.preprocess_of(env)
    data, data_kwargs = _data_again(config, data, data_kwargs)
    check_inputs(type(config.algo), env, data, callback)
    if metadata.bounds is None and bounds is not None:
        raise OptionError("This run has no bounds. To add some, train a new one with init=.")
    bounds = take_again("bounds", metadata.bounds, bounds, trust)
    options |= {} if steps is None else {"steps": steps}
    settings = Settings(**config.settings.model_dump() | options)
    eval_env = take_again("eval_env", config.eval_env, eval_env, trust)

    leads = Devices(settings.device, settings.world_size).leads
    display = Display(progress and leads)

    with ExitStack() as stack:
        if leads:
            stack.enter_context(folder.locked(path))
        header = _checkpoint_header(path, config)
        done, is_format_1 = header.steps if header else 0, stored["format"] == 1
        if settings.steps < min(done, config.settings.steps):
            raise OptionError(f"{path} is at step {done:,} already, and steps counts from 0.")
        code = {"env": env, "eval_env": eval_env, "bounds": bounds}
        digests = {k: x for k, x in config.digests.items() if k not in code}
        digests |= digests_of(code, None, None)
        factory = (
            None if env is None else stack.enter_context(EnvFactory(env, env_kwargs, preprocess))
        )
        settings = settings.with_defaults(config.algo, factory, eval_env is not None)
        if header and is_format_1 and not isinstance(data, Dataset | None):
            data_kwargs = _as_first_read(data, data_kwargs, header.data_digest)
        if header and factory:
            header.spec.check_fits(factory.spec, "the environment")
            factory.spec = factory.spec.ordered_as(header.spec)

        task = env, env_kwargs, bounds, metadata.preprocess, settings.max_episode_steps
        now = replace(
            config,
            settings=settings,
            metadata=Metadata.of(config.algo, *task, digests.get("env")),
            eval_env=config.eval_env if eval_env is None else name_of(eval_env),
            data=name_of_data(data),
            data_kwargs=data_kwargs,
            digests=digests,
        )
        changes = [{"step": done, **change} for change in task_changes(config, now)]
        if is_format_1 and now.metadata.keywords_for(eval_env, None):
            had = {"before": "without env_kwargs", "after": "with them"}
            changes.append({"step": done, "name": "eval_env", **had})
        now = replace(now, changes=config.changes + changes)
        file = None if header is None else path / folder.CHECKPOINT
        plan = Plan(now, factory, eval_env, bounds, data, callback, None, file, header)

        prepared = prepare(stack, plan, ray_address)
        _announce(display, path, plan, changes)
        compiled, seconds = prepared.compile()
        loop = prepared.open_loop(stack, compiled, path if leads else None, display)
        if changes:  # before the config says so, in case of a kill between the two
            loop.reevaluate_best()
        if leads:
            folder.write_config(path, prepared.plan.config.to_json())
        return run_to_the_end(loop, started, seconds)


def _announce(display: Display, path: Path, plan: Plan, changes: list[Change]) -> None:
    done, steps = plan.steps_done, plan.config.settings.steps
    for change in changes:
        display.note(f"{as_sentence(change)} The best policy is judged anew.")
    if done >= steps:
        display.note(f"{path} is complete at step {done:,}. Give more steps to go on.")
    else:
        restart = "" if plan.config.backend == "compiled" else " The episodes in progress restart."
        display.note(f"Resuming {path} at step {done:,} of {steps:,}.{restart}")


def _checkpoint_header(path: Path, config: Config) -> checkpoint.Header | None:
    """Return None for a run that was killed before its first step, and can simply start again."""
    if (path / folder.CHECKPOINT).exists():
        header = checkpoint.read_checkpoint_header(path / folder.CHECKPOINT)
        if header.run not in (None, own := checkpoint.run_name(config)):
            raise StorageError(
                f"{path / folder.CHECKPOINT} is from another run: {header.run}, and not {own}."
            )
        return header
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
    """Return the keywords that read a log as format 1 did, which took no column for the time."""
    columns = {**((data_kwargs or {}).get("columns") or {}), "time": None}
    with suppress(DataError), warnings.catch_warnings(action="ignore"):
        dataset = open_data(data, data_kwargs)
        if dataset is None or dataset.digest() == digest or "time" not in dataset.columns:
            return data_kwargs
    return (data_kwargs or {}) | {"columns": columns} if as_path(data).is_file() else data_kwargs
