"""`train` and `resume`."""

import os
import time
import warnings
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from canter.core.errors import EnvError, OptionError, StorageError
from canter.core.names import name_of, take_again
from canter.core.options import refuse_unknown
from canter.envs.pool import global_generators
from canter.envs.source import Source
from canter.run import checkpoint, folder
from canter.run.assembly import Assembly
from canter.run.config import Config, Settings, check_copies, given_options, resolve
from canter.run.evaluation import Evaluator
from canter.run.loading import load
from canter.run.loop import Callback, Loop
from canter.run.metrics import MetricsLog
from canter.run.origin import Origin
from canter.run.policy import Policy
from canter.run.progress import Display
from canter.run.result import Run
from canter.run.runtime import Stream, derived_seed
from canter.run.storage import as_path, reading

PathLike = str | os.PathLike[str]


def train(
    algo: Any,
    env: Any = None,
    *,
    steps: int | None = None,
    seed: int = 0,
    env_kwargs: dict[str, Any] | None = None,
    eval_env: Any = None,
    init: Policy | PathLike | None = None,
    bounds: Any = None,
    preset: str = "auto",
    backend: str = "auto",
    out: PathLike | None = None,
    overwrite: bool = False,
    progress: bool = True,
    callback: Callback | None = None,
    **options: Any,
) -> Run:
    """Train a policy. Ctrl-C and SIGTERM save, and return the run so far.

    Args:
        algo: A name from `canter list`, or a typed config such as `canter.algos.SAC(gamma=0.98)`.
        env: A Gymnasium id, a class or function that makes an environment, a vector environment,
            a `JaxEnv`, or one instance.
        steps: Environment steps, summed over the copies. By default the preset's, or 100,000.
        seed: The same seed on the same machine gives the same policy.
        env_kwargs: Keywords for making `env`.
        eval_env: What to evaluate on during training, in place of more copies of `env`.
        init: A policy, or the path of one, to start from.
        bounds: A built-in rule's name, or a function from a batch of raw observations to
            `(lower, upper)`. No action outside them is ever sent.
        preset: "auto" for the tuned settings if there are any, "none", "tuned" or "reference".
        backend: "auto" for a compiled twin if there is one, "host" or "compiled".
        out: The run folder to write. Without it, nothing is written.
        overwrite: Replace the run in `out`.
        progress: Show progress and notes on standard error.
        callback: Called as `callback(row, run)` with each row of metrics. False stops the run.
        **options: Options of the algorithm and the run; `canter list ALGO` shows them.
    """
    started, display = time.perf_counter(), Display(progress)
    options |= {"seed": seed} if steps is None else {"seed": seed, "steps": steps}
    algorithm, given = given_options(algo, options)
    if env is None:
        raise OptionError(f"{algorithm.about.name} needs an environment to train on.")
    _check_callback(callback)
    path = None if out is None else as_path(out)
    if path is not None:
        folder.check_free(path, overwrite)
    start = init if isinstance(init, Policy | None) else load(init, bounds=bounds, algo=algorithm)
    if start is not None and start._origin.bounds is not None and bounds is None:
        raise OptionError(f"init was trained under the bounds {start._origin.bounds}. Pass bounds.")

    with ExitStack() as stack:
        source = stack.enter_context(Source(env, env_kwargs))
        chosen, settings, preset = resolve(
            algorithm, given, source, preset, bounded=bounds is not None
        )
        can_evaluate = eval_env is not None or source.can_copy
        settings = settings.settled(chosen.horizon * chosen.n_envs, can_evaluate)
        stack.enter_context(global_generators(derived_seed(settings.seed, Stream.ENVIRONMENT)))
        assembly = Assembly(chosen, settings, source, bounds, backend)
        if start is not None:
            assembly.check_start(start)
        evaluator = _evaluator(stack, source, eval_env, settings)
        config = Config(
            chosen,
            settings,
            Origin.of(chosen, env, env_kwargs, bounds),
            eval_env=None if eval_env is None else name_of(eval_env),
            init=None if init is None else "<a policy>" if init is start else str(init),
            preset=preset,
            backend=assembly.backend,
        )
        _announce(display, config, source, assembly)

        compiling = time.perf_counter()
        ready = assembly.fresh(start)
        compile_seconds = time.perf_counter() - compiling
        if path is not None:  # only now, so that a run that cannot start replaces nothing
            stack.enter_context(folder.locked(path))
            folder.check_free(path, overwrite)
            folder.clear(path)
            folder.write_config(path, config.to_json())
        log = MetricsLog(path and path / folder.METRICS)
        stack.callback(log.close)
        loop = Loop(config, ready, assembly.actor, evaluator, log, display, path, callback)
        return _finish(loop, started, compile_seconds)


def resume(
    path: PathLike,
    *,
    steps: int | None = None,
    algo: Any = None,
    env: Any = None,
    env_kwargs: dict[str, Any] | None = None,
    eval_env: Any = None,
    bounds: Any = None,
    trust: bool = False,
    progress: bool = True,
    callback: Callback | None = None,
    **options: Any,
) -> Run:
    """Continue a run from its checkpoint, to `steps` in total: by default, as many as planned.

    What came from your own code is stored by name only. Pass it again by the keyword that `train`
    had, or let Canter import the stored names with `trust=True`. `options` may change `workers`,
    and how often the run logs, evaluates and saves.
    """
    started, display, path = time.perf_counter(), Display(progress), as_path(path)
    refuse_unknown(options, Settings.model_fields.keys() - {"steps", "seed"}, "resume")
    _check_callback(callback)
    stored = folder.read_config(path)
    with reading(path / folder.CONFIG, "config"):
        origin = Origin.from_json(stored)
        config = Config.from_json(stored, origin.algorithm(algo, trust))
    env, env_kwargs = origin.environment(env, env_kwargs, trust)
    if origin.bounds is None and bounds is not None:
        raise OptionError("This run has no bounds. To add some, train a new one with init=.")
    bounds = take_again("bounds", origin.bounds, bounds, trust)
    options |= {} if steps is None else {"steps": steps}
    settings = Settings(**config.settings.model_dump() | options)
    eval_env = take_again("eval_env", config.eval_env, eval_env, trust)

    with ExitStack() as stack:
        stack.enter_context(folder.locked(path))
        notes = _checkpoint_notes(path, config)
        done = notes.steps if notes else 0
        if settings.steps < min(done, config.settings.steps):
            raise OptionError(f"{path} is at step {done:,} already, and steps counts from 0.")
        source = stack.enter_context(Source(env, env_kwargs))
        check_copies(config.algo, source)
        can_evaluate = eval_env is not None or source.can_copy
        settings = settings.settled(config.algo.horizon * config.algo.n_envs, can_evaluate)
        stack.enter_context(
            global_generators(derived_seed(settings.seed, Stream.ENVIRONMENT, done))
        )
        if notes:
            notes.spec.check_fits(source.spec, "the environment")
        assembly = Assembly(config.algo, settings, source, bounds, config.backend, done)
        spec = assembly.learner.spec
        if notes and (spec.masked, spec.padded) != (notes.spec.masked, notes.spec.padded):
            raise EnvError("The environment differs from the run's in its masks or autoreset mode.")
        evaluator = _evaluator(stack, source, eval_env, settings)
        config = replace(
            config,
            settings=settings,
            origin=Origin.of(config.algo, env, env_kwargs, bounds),
            eval_env=config.eval_env if eval_env is None else name_of(eval_env),
        )
        if done >= settings.steps:
            display.note(f"{path} is complete at step {done:,}. Give more steps to go on.")
        else:
            restart = " The episodes in progress restart." if config.backend == "host" else ""
            display.note(f"Resuming {path} at step {done:,} of {settings.steps:,}.{restart}")

        compiling = time.perf_counter()
        ready = assembly.restored(path / folder.CHECKPOINT) if notes else assembly.fresh(None)
        ready.reports_cost |= bool(notes and notes.reports_cost)
        compile_seconds = time.perf_counter() - compiling
        folder.write_config(path, config.to_json())
        log = MetricsLog(path / folder.METRICS, notes.metrics_bytes if notes else 0, done)
        stack.callback(log.close)
        loop = Loop(config, ready, assembly.actor, evaluator, log, display, path, callback)
        return _finish(loop, started, compile_seconds)


def _check_callback(callback: Any) -> None:
    if callback is not None and not callable(callback):
        raise OptionError(f"callback must be a function of (row, run), not {callback!r}.")


def _checkpoint_notes(path: Path, config: Config) -> checkpoint.Notes | None:
    """None for a run that was killed before its first step, and so can simply start again."""
    if (path / folder.CHECKPOINT).exists():
        return checkpoint.read_notes(path / folder.CHECKPOINT)
    if (path / folder.LATEST).exists() or config.init is not None:
        raise StorageError(f"{path} has no {folder.CHECKPOINT} to resume from.")
    return None


def _evaluator(
    stack: ExitStack, source: Source, eval_env: Any, settings: Settings
) -> Evaluator | None:
    if not settings.eval_every:
        return None
    if eval_env is not None:
        training, source = source, stack.enter_context(Source(eval_env))
        training.spec.check_fits(source.spec, "eval_env")
        if source.shares_instance_with(training):
            raise OptionError("eval_env is the instance that is training. Make a second one.")
    seed = derived_seed(settings.seed, Stream.EVALUATION)
    return Evaluator(source, settings.eval_episodes, seed, settings.max_episode_steps)


def _announce(display: Display, config: Config, source: Source, assembly: Assembly) -> None:
    origin, steps = config.origin, config.settings.steps
    under = f" under {origin.bounds}" if origin.bounds else ""
    display.note(f"Training {origin.algo} on {origin.env}{under} for {steps:,} steps.")
    if config.preset != "none":
        display.note(f'Starting from the {config.preset} preset; preset="none" leaves it out.')
    if config.backend == "compiled" and source.id is not None:
        display.note(f"Training on the compiled twin of {source.id}; evaluating on Gymnasium's.")
    if assembly.reason:
        display.note(f"Using the host backend, because {assembly.reason}.")
    if all(phase.after >= steps for phase in config.algo.phases() if phase.gradient_steps):
        warnings.warn(
            f"Nothing is learned in {steps:,} steps: lower learning_starts.", stacklevel=3
        )


def _finish(loop: Loop, started: float, compile_seconds: float) -> Run:
    loop.run.compile_seconds = compile_seconds
    run = loop.finish()
    run.seconds = time.perf_counter() - started
    return run
