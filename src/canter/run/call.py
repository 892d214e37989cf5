"""The keywords of `train`, on their way to a run that is ready to compile."""

from contextlib import ExitStack
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, Self

from canter.core.agent import Algorithm, Online
from canter.core.names import name_of
from canter.envs.pool import global_generators
from canter.envs.source import Source
from canter.run import launch, presets, transfer
from canter.run.assembly import Assembly
from canter.run.config import Config, Settings, given_options, resolve
from canter.run.evaluation import Evaluator
from canter.run.origin import Origin
from canter.run.policy import Policy
from canter.run.runtime import Stream, derived_seed


class Resolved(NamedTuple):
    algo: Algorithm
    settings: Settings
    preset: str
    env: Any
    eval_env: Any
    source: Source | None
    start: Policy | None
    digests: dict[str, str]  # from before anything was played


class Prepared(NamedTuple):
    config: Config
    assembly: Assembly
    evaluator: Evaluator | None
    carried: dict[str, Any]  # arrays from `init`, by name


@dataclass(frozen=True)
class Call:
    """What is trained, apart from where it is written and shown."""

    algo: Any
    env: Any = None
    env_kwargs: Any = None
    preprocess: str | None = None
    eval_env: Any = None
    data: Any = None
    data_kwargs: Any = None
    init: Any = None
    bounds: Any = None
    preset: str = "auto"
    backend: str = "auto"
    callback: Any = None
    options: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, **keywords: Any) -> Self:
        named = {own.name for own in fields(cls)} - {"options"}
        unset = {name for name in ("steps", "cost_limit") if keywords.get(name) is None}
        options = {name: keywords[name] for name in keywords if name not in named | unset}
        return cls(**{name: keywords[name] for name in named & keywords.keys()}, options=options)

    def resolved(self, stack: ExitStack) -> Resolved:
        """Settles the options, which takes one copy of the environment and no tracing."""
        algorithm, given = given_options(self.algo, self.options)
        launch.check_inputs(algorithm, self.env, self.data, self.callback)
        env, eval_env, start, source = self.env, self.eval_env, None, None
        if env is None and not issubclass(algorithm, Online):
            env, eval_env = eval_env, None
        given = given if self.data is None else algorithm.with_data | given
        if self.init is not None:
            start = transfer.open_start(self.init, algorithm, self.bounds, given.get("encoder"))
            given = transfer.inherited(algorithm, start) | given
        code = {"env": env, "eval_env": eval_env, "bounds": self.bounds}
        digests = launch.digests_of(code, None, start)
        if env is not None:
            preprocess = self.preprocess or presets.preprocessing(self.preset, env, self.env_kwargs)
            source = stack.enter_context(Source(env, self.env_kwargs, preprocess))
        bounded = self.bounds is not None
        algo, settings, preset = resolve(algorithm, given, source, self.preset, bounded=bounded)
        settings = settings.settled(algo, source, eval_env is not None)
        return Resolved(algo, settings, preset, env, eval_env, source, start, digests)

    def prepared(self, stack: ExitStack, resolved: Resolved, ray_address: str | None) -> Prepared:
        algo, settings, preset, env, eval_env, source, start, digests = resolved
        dataset = launch.open_data(self.data, self.data_kwargs)
        stack.enter_context(global_generators(derived_seed(settings.seed, Stream.ENVIRONMENT)))
        earlier = None if start is None else start._actor.spec
        assembly = launch.assemble(
            stack, algo, settings, source, dataset, self.bounds, self.backend, ray_address, earlier
        )
        carried = {} if start is None else transfer.carried_over(start, assembly.learner)
        preprocess = None if source is None else source.preprocess
        config = Config(
            algo,
            settings,
            Origin.of(
                algo,
                env,
                self.env_kwargs,
                self.bounds,
                preprocess,
                settings.max_episode_steps,
                digests.get("env"),
            ),
            eval_env=None if eval_env is None else name_of(eval_env),
            data=launch.name_of_data(self.data),
            data_kwargs=self.data_kwargs,
            init=None if start is None else "<a policy>" if self.init is start else str(self.init),
            preset=preset,
            backend=assembly.backend,
            digests=digests | launch.digests_of({}, dataset, None),
            changes=[],
        )
        evaluator = launch.make_evaluator(stack, assembly, source, eval_env, config)
        return Prepared(config, assembly, evaluator, carried)
