"""A plan is all that a run starts from, with its options settled and nothing traced yet."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from canter.core.algorithm import Online
from canter.core.names import name_of
from canter.envs.factory import EnvFactory
from canter.policy.batched import BatchedPolicy
from canter.policy.metadata import Metadata
from canter.policy.policy import Policy
from canter.runs import presets
from canter.runs.config import Config, given_options, resolve
from canter.training import checkpoint, warm_start
from canter.training.inputs import check_inputs, digests_of, name_of_data


@dataclass(frozen=True)
class Plan:
    """`train`, `resume` and a batched sweep each make one, and start it in the same way."""

    config: Config
    factory: EnvFactory | None
    eval_env: Any
    bounds: Any
    data: Any
    callback: Any
    init: BatchedPolicy | None = None
    # Only when resuming:
    checkpoint_path: Path | None = None
    header: checkpoint.Header | None = None

    @property
    def steps_done(self) -> int:
        return 0 if self.header is None else self.header.steps

    def with_seed(self, seed: int) -> Self:
        settings = self.config.settings.model_copy(update={"seed": seed})
        return replace(self, config=replace(self.config, settings=settings))


def plan_new_run(
    stack: ExitStack,
    /,
    algo: Any,
    env: Any = None,
    *,
    env_kwargs: Any = None,
    preprocess: str | None = None,
    eval_env: Any = None,
    data: Any = None,
    data_kwargs: Any = None,
    init: Any = None,
    bounds: Any = None,
    preset: str = "auto",
    backend: str = "auto",
    callback: Any = None,
    **options: Any,
) -> Plan:
    """Settle the keywords of `train`. This makes one environment, which `stack` closes."""
    unset = {name for name in ("steps", "cost_limit") if options.get(name) is None}
    algorithm, given = given_options(algo, {k: v for k, v in options.items() if k not in unset})
    check_inputs(algorithm, env, data, callback)
    if env is None and not issubclass(algorithm, Online):
        env, eval_env = eval_env, None
    given, start = given if data is None else algorithm.with_data | given, None
    if init is not None:
        start = warm_start.open_start(init, algorithm, bounds, given.get("encoder"))
        given = warm_start.inherited(algorithm, start) | given

    # Before anything is played, which may change what the digests are taken of.
    digests = digests_of({"env": env, "eval_env": eval_env, "bounds": bounds}, None, start)
    factory = None
    if env is not None:
        preprocess = preprocess or presets.preprocessing(preset, env, env_kwargs)
        factory = stack.enter_context(EnvFactory(env, env_kwargs, preprocess))
    algo, settings, preset = resolve(algorithm, given, factory, preset, bounded=bounds is not None)
    settings = settings.with_defaults(algo, factory, eval_env is not None)
    metadata = Metadata.of(
        algo,
        env,
        env_kwargs,
        bounds,
        None if factory is None else factory.preprocess,
        settings.max_episode_steps,
        digests.get("env"),
    )
    config = Config(
        algo,
        settings,
        metadata,
        eval_env=None if eval_env is None else name_of(eval_env),
        data=name_of_data(data),
        data_kwargs=data_kwargs,
        init=None if init is None else "<a policy>" if isinstance(init, Policy) else str(init),
        preset=preset,
        backend=backend,
        digests=digests,
        changes=[],
    )
    return Plan(config, factory, eval_env, bounds, data, callback, start)
