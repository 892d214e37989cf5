"""Where the copies of a Python environment run: here, in workers, in EnvPool or on Ray."""

from dataclasses import replace

import numpy as np

from canter.core.algorithm import Online
from canter.core.errors import OptionError
from canter.core.experience import Obs
from canter.core.origins import Origins, origins_of
from canter.core.spec import Spec
from canter.engine.collectors.local import (
    Collector,
    GatheringCollector,
    LocalCollector,
    rollout_shapes,
)
from canter.engine.collectors.remote import RemoteCollectors
from canter.engine.parts import Engine
from canter.envs.factory import EnvFactory
from canter.envs.observations import observation_checker
from canter.envs.probe import reports_cost
from canter.envs.team_actions import AnyRule
from canter.envs.vec_env import VecEnv, seed_global_generators
from canter.jaxutil.devices import Devices
from canter.runs import limits
from canter.runs.config import Settings
from canter.system import ray_cluster


class EnvPlacement:
    """It decides where the environments run, and all that it opens is closed with the factory."""

    def __init__(
        self,
        algo: Online,
        settings: Settings,
        devices: Devices,
        factory: EnvFactory,
        backend: str,
        ray_address: str | None,
    ):
        _check_shares(algo, settings, devices, backend)
        self._algo, self._settings, self._devices, self._factory = algo, settings, devices, factory
        self._backend, self._ray_address = backend, ray_address

    def start(self, spec: Spec, rule: AnyRule | None, seed: int, origins: Origins | None) -> Spec:
        """Make this process's envs. Gives `spec` with what only their first reset shows."""
        if self._settings.collectors:
            self._recipe = self._factory.recipe(spec, "collectors", self._settings.worker_timeout)
        self._vec_env = self._new_pool()
        self._seed = seed + self._devices.rank * self._vec_env.size
        if self._devices.rank:
            seed_global_generators(self._seed)
        if self._algo.cost_limit is not None and not reports_cost(self._vec_env, spec, rule, seed):
            limits.refuse_without_cost("the environment")
        self._obs = obs = self._vec_env.reset(self._seed)
        observation_checker(spec)(obs)
        if rule is not None:
            rule.on_host(obs)
        if self._settings.collectors:
            self._vec_env.close()
            self._ray = self._factory.enter_context(
                ray_cluster.connected(self._ray_address, "Remote collection")
            )
        fillers = obs.alive is not None and not spec.agent_axis
        origins = self._first_origins(spec, obs) if origins is None else origins
        return replace(spec, masked=obs.mask is not None, padded=fillers, origins=origins)

    def _first_origins(self, spec: Spec, obs: Obs) -> Origins:
        """Where processes share the run, all take those of the first."""
        shown = spec.observation_space, getattr(spec, "state_space", None)
        own = origins_of(obs, *shown, self._algo.box_reading.is_standardized)
        if self._devices.processes == 1 or not own:
            return own
        gathered = self._devices.from_all(list(own.values()))
        return {path: np.asarray(x[0]) for path, x in zip(own, gathered, strict=True)}

    def collector(self, engine: Engine) -> Collector:
        learner, actor, device = engine.learner, engine.actor, engine.devices.first
        if self._settings.collectors:
            remote = RemoteCollectors(
                self._ray, self._recipe, learner, actor, self._settings, self._seed, self._obs
            )
            self._factory.callback(remote.close)
            return remote
        like = rollout_shapes(learner.rollout_like, learner.horizon, self._vec_env.size)
        own = LocalCollector(actor, self._vec_env, self._obs, like, learner.n_envs, device)
        if self._devices.processes == 1:
            return own
        return GatheringCollector(own, learner.rollout_like, self._devices)

    def _new_pool(self) -> VecEnv:
        size, workers = self._algo.n_envs // self._devices.processes, self._settings.workers
        if self._backend == "envpool":
            return self._factory.envpool(size, threads=workers)
        if self._settings.collectors:  # one env, to look at
            size, workers = 1, 0
        timeout = self._settings.worker_timeout
        return self._factory.vec_env(
            size, workers, with_state=self._algo.reads_state, timeout=timeout
        )


def _check_shares(algo: Online, settings: Settings, devices: Devices, backend: str) -> None:
    if settings.collectors > algo.n_envs:
        raise OptionError(
            f"collectors={settings.collectors} share the envs, but n_envs is {algo.n_envs}. "
            f"Set n_envs to {settings.collectors} or more."
        )
    if settings.collectors and backend == "envpool":
        raise OptionError('backend="envpool" steps all envs here, so it takes no collectors.')
    if settings.collectors and devices.processes > 1:
        raise OptionError("Collectors feed one process, but world_size spreads over several.")
    if algo.n_envs % devices.processes:
        raise OptionError(
            f"The {devices.processes} processes cannot share n_envs={algo.n_envs} envs equally."
        )
