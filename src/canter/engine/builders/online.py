"""Building a run that collects its own experience."""

from dataclasses import replace
from typing import Any

import numpy as np

from canter.algos.registry import check_fit
from canter.core.algorithm import AllLogged, Online
from canter.core.errors import OptionError
from canter.core.options import LARGEST_COUNT
from canter.core.origins import Origins
from canter.datasets.dataset import Dataset
from canter.engine.backends.base import Backend
from canter.engine.backends.compiled import CompiledBackend
from canter.engine.backends.host import HostBackend
from canter.engine.backends.iteration import Iteration, RolloutState
from canter.engine.builders.base import Builder, check_backend_name
from canter.engine.collectors.placement import EnvPlacement
from canter.engine.learner import LearnerState
from canter.engine.parts import Engine
from canter.engine.training_data import demonstrations
from canter.envs.bounds.rule import BoundsRule
from canter.envs.factory import EnvFactory
from canter.envs.jax.batched_team import batch_jax_env
from canter.envs.team_actions import AnyRule, bounds_rule
from canter.jaxutil.devices import Devices
from canter.jaxutil.keys import Stream, derived_seed
from canter.runs import limits
from canter.runs.config import Settings


class OnlineBuilder(Builder):
    def __init__(
        self,
        algo: Online,
        settings: Settings,
        devices: Devices,
        factory: EnvFactory,
        dataset: Dataset | None,
        bounds: Any,
        backend: str,
        ray_address: str | None,
        steps_done: int,
        origins: Origins | None,
    ):
        _check_data(algo, dataset)
        rule, self.backend_name, self.notes = settle_backend(
            algo, settings, factory, bounds, backend
        )
        spec = factory.spec if algo.reads_state else factory.spec.without_state()
        spec, jax_env = replace(spec, bounded=rule is not None), None
        if self.backend_name == "compiled" and factory.jax_env is not None:
            jax_env = batch_jax_env(factory.jax_env, spec)
            if algo.cost_limit is not None and not jax_env.reports_cost:
                limits.refuse_without_cost("the environment")
            spec = replace(spec, masked=jax_env.masked, origins=origins or {})
        else:
            seed = derived_seed(settings.seed, Stream.ENVIRONMENT, steps_done)
            self._placement = EnvPlacement(
                algo, settings, devices, factory, self.backend_name, ray_address
            )
            spec = self._placement.start(spec, rule, seed, origins)
        data = None if dataset is None else demonstrations(dataset, algo, spec)
        self.notes += [] if data is None else [data.summary]
        if data is not None and isinstance(rule, BoundsRule):
            self.notes += data.check_bounds(rule, spec)
        self.engine = Engine(algo, settings.steps, spec, rule, data, devices)
        self.iteration = None if jax_env is None else Iteration(self.engine, jax_env)

    def initial_rollout_state(self, seed: int) -> RolloutState | None:
        return None if self.iteration is None else self.iteration.initial_rollout_state(seed)

    def build(self, state: LearnerState, rollout_state: Any, *, is_resumed: bool) -> Backend:
        if self.iteration is not None:
            return CompiledBackend(self.iteration, state, rollout_state)
        if is_resumed:  # the episodes that were in progress are gone
            learner = self.engine.learner
            state = learner.cut(state, np.ones(learner.n_envs, bool))
        return HostBackend(self.engine, state, self._placement.collector(self.engine))


def settle_backend(
    algo: Online, settings: Settings, factory: EnvFactory, bounds: Any, wanted: str
) -> tuple[AnyRule | None, str, list[str]]:
    """Return the bounds rule, the backend, and what to tell the user of the choice."""
    _check_n_envs(algo, factory)
    check_fit(algo, factory.spec)
    rule = bounds_rule(bounds, factory.spec)
    return rule, *_choose_backend(wanted, factory, rule, algo, settings)


def _check_data(algo: Online, dataset: Dataset | None) -> None:
    wanted = any(isinstance(phase.data, AllLogged) for phase in algo.phases())
    if algo.with_data and wanted != (dataset is not None):
        raise OptionError(
            f"{next(iter(algo.with_data))} and data= (or --data) go together: "
            f"{algo.about.name} needs both to learn from demonstrations, or neither."
        )


def _check_n_envs(algo: Online, factory: EnvFactory) -> None:
    if factory.fixed_size not in (None, algo.n_envs):
        raise OptionError(
            f"n_envs is {algo.n_envs}, but the environment given has {factory.fixed_size}. For any "
            "number of copies, pass an id, or a class or function that makes one environment."
        )
    if algo.steps_per_iteration > LARGEST_COUNT:
        raise OptionError(
            f"A rollout of {algo.horizon:,} steps of n_envs={algo.n_envs:,} envs is too "
            f"large: it holds at most {LARGEST_COUNT:,} steps."
        )


def _choose_backend(
    wanted: str, factory: EnvFactory, rule: AnyRule | None, algo: Online, settings: Settings
) -> tuple[str, list[str]]:
    check_backend_name(wanted)
    if wanted == "compiled" and factory.jax_env is None:
        raise OptionError(
            'backend="compiled" needs a canter.JaxEnv, or an id that has a JAX port and no '
            "env_kwargs. `canter list` names the ports."
        )
    if wanted in ("host", "envpool"):
        return wanted, []
    if factory.jax_env is None:
        return "host", []
    obstacle = None
    if settings.workers or settings.collectors:
        obstacle = f"{'workers' if settings.workers else 'collectors'} step Python environments"
    elif rule is not None and (why := rule.why_untraceable(algo.n_envs)):
        obstacle = f"JAX cannot trace the bounds rule ({why})"
    if obstacle and wanted == "compiled":
        raise OptionError(f'backend="compiled" is not possible: {obstacle}.')
    if obstacle:
        return "host", [f"Using the host backend, because {obstacle}."]
    note = f"Training on the JAX port of {factory.id}; evaluating on the real one."
    return "compiled", [] if factory.id is None else [note]
