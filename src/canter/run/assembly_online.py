"""Assembling a run that collects its own experience."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from canter.algos.registry import check_fit
from canter.core.agent import AllLogged, Online
from canter.core.errors import OptionError
from canter.core.options import LARGEST_COUNT
from canter.core.origins import Origins
from canter.data.dataset import Dataset
from canter.envs.bounds import BoundsRule
from canter.envs.jax_team_copies import jax_copies
from canter.envs.source import Source
from canter.envs.team_actions import AnyRule, bounds_rule
from canter.maths.tracing import jit
from canter.run import checkpoint, limits
from canter.run.assembly import Assembly, check_backend_name
from canter.run.backend import Backend
from canter.run.compiled import CompiledBackend
from canter.run.config import Settings
from canter.run.devices import Devices
from canter.run.held_data import demonstrations
from canter.run.host import HostBackend
from canter.run.hosting import Hosting
from canter.run.learner import LearnerState
from canter.run.program import Playing, Program, start_playing
from canter.run.runtime import KeyData, Stream, derived_seed, key_data


class OnlineAssembly(Assembly):
    def __init__(
        self,
        algo: Online,
        settings: Settings,
        devices: Devices,
        source: Source,
        dataset: Dataset | None,
        bounds: Any,
        backend: str,
        ray_address: str | None,
        steps_done: int,
        origins: Origins | None,
    ):
        _check_data(algo, dataset)
        rule, self.backend, self.notes = settle_backend(algo, settings, source, bounds, backend)
        spec = source.spec if algo.reads_state else source.spec.without_state()
        spec, copies = replace(spec, bounded=rule is not None), None
        if self.backend == "compiled" and source.jax_env is not None:
            copies = jax_copies(source.jax_env, spec)
            if algo.cost_limit is not None and not copies.reports_cost:
                limits.refuse_without_cost("the environment")
            spec = replace(spec, masked=copies.masked, origins=origins or {})
        else:
            seed = derived_seed(settings.seed, Stream.ENVIRONMENT, steps_done)
            self._hosting = Hosting(algo, settings, devices, source, self.backend, ray_address)
            spec = self._hosting.start(spec, rule, seed, origins)
        data = None if dataset is None else demonstrations(dataset, algo, spec)
        self.notes += [] if data is None else [data.summary]
        if data is not None and isinstance(rule, BoundsRule):
            self.notes += data.check_bounds(rule, spec)
        super().__init__(algo, settings, devices, spec, rule, data)
        self.program = None if copies is None else Program(self.learner, copies, rule)
        self._new_playing = jit(self._traced_new_playing)

    def first_playing(self, seed: int) -> Any:
        """None on the host."""
        return self.program and self._new_playing(key_data(seed, Stream.ENVIRONMENT))

    def read(self, path: Path) -> tuple[LearnerState, Any]:
        return checkpoint.restore(
            path, self.learner.algo.about.name, self.state_like, self.first_playing(self._seed)
        )

    def _restored(self, path: Path) -> Backend:
        state, playing = self.read(path)
        if playing is None:  # the episodes that were in progress are gone
            state = self.learner.cut(state, np.ones(self.learner.copies, bool))
        return self._backend(state, playing)

    def _started(self, state: LearnerState) -> Backend:
        return self._backend(state, self.first_playing(self._seed))

    def _traced_new_playing(self, key: KeyData) -> Playing:
        assert self.program is not None
        return start_playing(self.program.copies, self.actor.new_mind(self.learner.copies), key)

    def _backend(self, state: LearnerState, playing: Any) -> Backend:
        if self.program is not None:
            return CompiledBackend(self.program, self.devices, state, self.store, playing)
        collector = self._hosting.collector(self.learner, self.actor, self.devices.first)
        return HostBackend(self.learner, self.devices, state, self.store, collector, self.actor)


def settle_backend(
    algo: Online, settings: Settings, source: Source, bounds: Any, wanted: str
) -> tuple[AnyRule | None, str, list[str]]:
    """The bounds rule, the backend, and what to tell the user of the choice."""
    _check_copies(algo, source)
    check_fit(algo, source.spec)
    rule = bounds_rule(bounds, source.spec)
    return rule, *_choose_backend(wanted, source, rule, algo, settings)


def _check_data(algo: Online, dataset: Dataset | None) -> None:
    wanted = any(isinstance(phase.data, AllLogged) for phase in algo.phases())
    if algo.with_data and wanted != (dataset is not None):
        raise OptionError(
            f"{next(iter(algo.with_data))} and data= (or --data) go together: "
            f"{algo.about.name} needs both to learn from demonstrations, or neither."
        )


def _check_copies(algo: Online, source: Source) -> None:
    if source.fixed_size not in (None, algo.n_envs):
        raise OptionError(
            f"n_envs is {algo.n_envs}, but the environment given has {source.fixed_size}. For any "
            "number of copies, pass an id, or a class or function that makes one environment."
        )
    if algo.steps_per_iteration > LARGEST_COUNT:
        raise OptionError(
            f"A rollout of {algo.horizon:,} steps of n_envs={algo.n_envs:,} copies is too "
            f"large: it holds at most {LARGEST_COUNT:,} steps."
        )


def _choose_backend(
    wanted: str, source: Source, rule: AnyRule | None, algo: Online, settings: Settings
) -> tuple[str, list[str]]:
    check_backend_name(wanted)
    if wanted == "compiled" and source.jax_env is None:
        raise OptionError(
            'backend="compiled" needs a canter.JaxEnv, or an id that has a compiled twin and no '
            "env_kwargs. `canter list` names the twins."
        )
    if wanted in ("host", "envpool"):
        return wanted, []
    if source.jax_env is None:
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
    twin = f"Training on the compiled twin of {source.id}; evaluating on the real one."
    return "compiled", [] if source.id is None else [twin]
