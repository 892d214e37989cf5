"""The one way from a plan to a running loop."""

import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from canter.core.algorithm import Online
from canter.core.errors import DataError, EnvError, OptionError
from canter.datasets.dataset import Dataset
from canter.engine.backends.base import Backend
from canter.engine.builders.base import Builder
from canter.engine.builders.offline import OfflineBuilder
from canter.engine.builders.online import OnlineBuilder
from canter.engine.learner import LearnerState
from canter.engine.parts import Engine
from canter.envs.factory import EnvFactory
from canter.envs.probe import reports_cost
from canter.envs.vec_env import global_generators
from canter.evaluation.evaluating import Evaluator
from canter.jaxutil.devices import Devices
from canter.jaxutil.keys import Stream, derived_seed
from canter.jaxutil.setup import debugging
from canter.policy.actor import Actor
from canter.runs import folder, limits
from canter.runs.metrics import MetricsLog
from canter.runs.result import Run
from canter.system.signals import deferred_signals
from canter.training import checkpoint, warm_start
from canter.training.inputs import digests_of, open_data
from canter.training.loop import Loop
from canter.training.plan import Plan
from canter.training.progress import Display


@dataclass(frozen=True)
class Prepared:
    """All that can be refused has been, and only compiling is left."""

    plan: Plan  # whose config now names the backend and the data's digest
    builder: Builder
    evaluator: Evaluator | None
    from_init: dict[str, Any]  # arrays by name

    def initial_states(self) -> tuple[LearnerState, Any]:
        """Return the learner's state and that of the episodes, new or from the checkpoint."""
        plan, engine = self.plan, self.builder.engine
        seed = plan.config.settings.seed
        episodes = self.builder.initial_rollout_state(seed)
        if plan.checkpoint_path is None:
            return engine.initial_state(seed, self.from_init), episodes
        name = engine.algo.about.name
        return checkpoint.restore(plan.checkpoint_path, name, engine.state_like, episodes)

    def compile(self) -> tuple[Backend, float]:
        """Return the run's backend, and the seconds that making it took."""
        started, is_resumed = time.perf_counter(), self.plan.header is not None
        with self.builder.engine.devices.in_use():
            backend = self.builder.build(*self.initial_states(), is_resumed=is_resumed)
        return backend, time.perf_counter() - started

    def open_loop(
        self, stack: ExitStack, backend: Backend, path: Path | None, display: Display
    ) -> Loop:
        """Open the metrics in `path`, whose lock the caller holds."""
        plan, header = self.plan, self.plan.header
        backend.reports_cost |= bool(header and header.reports_cost)
        kept_bytes = header.metrics_bytes if header else 0
        log = MetricsLog(path and path / folder.METRICS, kept_bytes, plan.steps_done)
        stack.callback(log.close)
        seed = derived_seed(plan.config.settings.seed, Stream.EVALUATION)
        evaluator = self.evaluator and self.evaluator.seeded(seed)
        loop = Loop(plan.config, backend, evaluator, log, display, path, plan.callback)
        loop.row_is_due = bool(header and header.row_is_due)
        return loop


def prepare(stack: ExitStack, plan: Plan, ray_address: str | None) -> Prepared:
    config, settings = plan.config, plan.config.settings
    dataset = open_data(plan.data, config.data_kwargs)
    seed = derived_seed(settings.seed, Stream.ENVIRONMENT, plan.steps_done)
    stack.enter_context(global_generators(seed))
    builder = _new_builder(stack, plan, dataset, ray_address)
    if plan.header is not None:
        check_unchanged(builder.engine, plan.header)
    from_init = {} if plan.init is None else warm_start.carried_over(plan.init, builder.engine)
    digests = config.digests | digests_of({}, dataset, None)
    plan = replace(plan, config=replace(config, backend=builder.backend_name, digests=digests))
    return Prepared(plan, builder, _new_evaluator(stack, plan, builder.engine.actor), from_init)


def run_to_the_end(loop: Loop, started: float, compile_seconds: float) -> Run:
    """Train until the loop ends. `started` is the time at which the public call began."""
    loop.run.compile_seconds = compile_seconds
    with deferred_signals() as signalled:
        for _ in loop.run_with_pauses(signalled):
            pass
    loop.run.seconds = time.perf_counter() - started
    return loop.run


def _new_builder(
    stack: ExitStack, plan: Plan, dataset: Dataset | None, ray_address: str | None
) -> Builder:
    algo, settings, backend = plan.config.algo, plan.config.settings, plan.config.backend
    limits.check_given(algo)
    if ray_address is not None and not settings.collectors:
        raise OptionError("ray_address says where collectors run. Set collectors to 1 or more.")
    devices = Devices(settings.device, settings.world_size)
    stack.enter_context(devices.in_use())
    if settings.debug:
        stack.enter_context(debugging())
    earlier = plan.header or plan.init  # the weights that the run goes on from
    spec = None if earlier is None else earlier.spec
    if isinstance(algo, Online):
        assert plan.factory is not None
        where = backend, ray_address, plan.steps_done, None if spec is None else spec.origins
        return OnlineBuilder(algo, settings, devices, plan.factory, dataset, plan.bounds, *where)
    assert dataset is not None
    return OfflineBuilder(
        algo, settings, devices, dataset, plan.factory, plan.bounds, backend, spec
    )


def _new_evaluator(stack: ExitStack, plan: Plan, actor: Actor) -> Evaluator | None:
    config, factory, eval_env = plan.config, plan.factory, plan.eval_env
    settings = config.settings
    if not settings.eval_every or factory is None:
        return None
    unprobed = eval_env is not None or not isinstance(actor.algo, Online)
    if eval_env is not None:
        training = factory
        keywords = config.metadata.keywords_for(eval_env, None)
        factory = stack.enter_context(EnvFactory(eval_env, keywords, training.preprocess))
        factory.spec = factory.spec.ordered_as(training.spec)
        training.spec.check_fits(factory.spec, "eval_env")
        if isinstance(actor.algo, Online) and factory.shares_instance_with(training):
            raise OptionError("eval_env is the instance that is training. Make a second one.")
    seed = derived_seed(settings.seed, Stream.EVALUATION)
    evaluator = Evaluator(factory, settings.eval_episodes, seed, settings.max_episode_steps)
    limited = actor.algo.cost_limit is not None
    if limited and unprobed and not reports_cost(evaluator.vec_env, factory.spec, actor.rule, seed):
        limits.refuse_without_cost("the environment" if eval_env is None else "eval_env")
    return evaluator


def check_unchanged(engine: Engine, header: checkpoint.Header) -> None:
    spec = engine.spec
    if engine.data_digest != header.data_digest:
        raise DataError(
            "This is not the data that the run began with. To go on with other data, train a new "
            "run with init=."
        )
    if header.spec.actions_inferred and not spec.actions_inferred:
        raise OptionError("This run had no environment. To add one, train a new run with init=.")
    header.spec.check_fits(spec, "the environment")
    if spec.bounded and not np.array_equal(spec.bounds_order, header.spec.bounds_order):  # type: ignore[arg-type]
        raise EnvError(
            f"The run's bounds go by the order of {header.spec.action_space}, but the "
            f"environment's is now {spec.action_space}. Put the parts back in their order."
        )
    if (spec.masked, spec.padded) != (header.spec.masked, header.spec.padded):
        raise EnvError("The environment differs from the run's in its masks or autoreset mode.")
