"""`train`."""

import time
import warnings
from contextlib import ExitStack
from typing import Any

from gymnasium import spaces

from canter.core.algorithm import Online
from canter.core.spaces import label, leaves
from canter.datasets.dataset import Dataset
from canter.envs.ignored import ignored_features
from canter.jaxutil.devices import Devices
from canter.jaxutil.setup import entry_point
from canter.policy.policy import Policy
from canter.runs import folder, limits
from canter.runs.result import Run, title
from canter.system.paths import PathLike, as_path
from canter.training import warm_start
from canter.training.loop import Callback
from canter.training.plan import plan_new_run
from canter.training.progress import Display
from canter.training.startup import Prepared, prepare, run_to_the_end


@entry_point
def train(
    algo: Any,
    env: Any = None,
    *,
    steps: int | None = None,
    seed: int = 0,
    env_kwargs: dict[str, Any] | None = None,
    preprocess: str | None = None,
    eval_env: Any = None,
    data: Dataset | PathLike | None = None,
    data_kwargs: dict[str, Any] | None = None,
    init: Policy | PathLike | None = None,
    bounds: Any = None,
    cost_limit: float | None = None,
    preset: str = "auto",
    backend: str = "auto",
    ray_address: str | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    progress: bool = True,
    callback: Callback | None = None,
    **options: Any,
) -> Run:
    """Train a policy. Ctrl-C saves and returns the run so far; SIGTERM saves and ends the process.

    An exception that ends the training carries the run, with its last finite policy, as `run`.

    Args:
        algo: A name from `canter list`, or a typed config such as `canter.algos.SAC(gamma=0.98)`.
        env: A Gymnasium or PettingZoo id, a class or function that makes an environment, a vector
            environment, a `JaxEnv`, or one instance. An offline algorithm only evaluates on it,
            and needs none.
        steps: Environment steps, summed over the envs; offline, gradient steps. By default the
            preset's, or 100,000.
        seed: The same seed on the same machine gives the same policy.
        env_kwargs: Keywords for making `env`.
        preprocess: "atari" for the standard preprocessing of a game's id, or "none". By default
            the preset decides. The policy remembers it for `evaluate` and `record`.
        eval_env: What to evaluate on during training, in place of more copies of `env`.
        data: What an offline algorithm learns from, or demonstrations for an online one: a
            `Dataset`, or whatever `load_dataset` opens.
        data_kwargs: Keywords for `load_dataset`.
        init: A policy, or the path of one, to start from. It may be of another algorithm.
        bounds: A built-in rule's name, or a function from a batch of raw observations to
            `(lower, upper)`. No action outside them is ever sent. For a team, one rule for all
            or a dict by agent.
        cost_limit: The most that an episode may cost on average, undiscounted.
        preset: "auto" for the tuned settings if there are any, "none", "tuned", "reference" or
            "atari".
        backend: "auto" for a JAX port if there is one, "host", "compiled" or "envpool".
        ray_address: The Ray cluster that `collectors` run on. By default a local one is started.
        out: The run folder to write. Without it, nothing is written.
        overwrite: Replace the run in `out`.
        progress: Show progress and notes on standard error.
        callback: Called as `callback(row, run)` with each row of metrics. False stops the run.
        **options: Options of the algorithm and the run, such as `gamma`, `encoder` or `debug`.
            `canter list ALGO` shows them.
    """
    started, path = time.perf_counter(), None if out is None else as_path(out)
    with ExitStack() as stack:
        plan = plan_new_run(
            stack,
            algo,
            env,
            steps=steps,
            seed=seed,
            env_kwargs=env_kwargs,
            preprocess=preprocess,
            eval_env=eval_env,
            data=data,
            data_kwargs=data_kwargs,
            init=init,
            bounds=bounds,
            cost_limit=cost_limit,
            preset=preset,
            backend=backend,
            callback=callback,
            **options,
        )
        leads = Devices(plan.config.settings.device, plan.config.settings.world_size).leads
        path, display = path if leads else None, Display(progress and leads)
        if path is not None:
            folder.check_free(path, overwrite)
        prepared = prepare(stack, plan, ray_address)
        for text in () if plan.factory is None else ignored_features(plan.factory.instance):
            warnings.warn(text, stacklevel=3)
        _announce(display, prepared)
        compiled, seconds = prepared.compile()
        if path is not None:  # only now, so that a run that cannot start replaces nothing
            stack.enter_context(
                folder.claim_for_new_run(path, prepared.plan.config.to_json(), overwrite)
            )
        return run_to_the_end(prepared.open_loop(stack, compiled, path, display), started, seconds)


def _announce(display: Display, prepared: Prepared) -> None:
    config, engine, carried = prepared.plan.config, prepared.builder.engine, prepared.from_init
    steps, under = config.settings.steps, config.metadata.bounds
    display.note(
        f"Training {title(config.to_json())}{f' under {under}' if under else ''} for {steps:,} "
        f"{'' if isinstance(config.algo, Online) else 'gradient '}steps."
    )
    if config.preset != "none":
        display.note(f'Starting from the {config.preset} preset; preset="none" leaves it out.')
    for note in prepared.builder.notes:
        display.note(note)
    for path, leaf in leaves(engine.spec.observation_space):
        if isinstance(leaf, spaces.Box) and len(leaf.shape) > 1:
            how = config.algo.box_reading.describe(leaf)
            display.note(f"The {label('observation', path)}, of shape {leaf.shape}, {how}.")
    if (devices := engine.devices).count > 1 or devices.kind != "cpu":
        display.note(f"Computing on {devices.count} {devices.kind.upper()} device(s).")
    if carried:
        parts = (part.removeprefix("model.") for part in warm_start.parts_of(carried))
        display.note(f"Taking from init: {', '.join(parts)}.")
    limits.warn_if_ignored(config.algo, engine.spec)
    if all(phase.after >= steps for phase in config.algo.phases() if phase.gradient_steps):
        warnings.warn(
            f"Nothing is learned in {steps:,} steps: lower learning_starts.", stacklevel=4
        )
