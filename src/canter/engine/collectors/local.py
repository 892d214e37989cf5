"""Collecting a rollout from Python environments, around a compiled `act`."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from canter.core.algorithm import Decision
from canter.core.experience import Obs, Step
from canter.engine.recording import record_step
from canter.envs.observations import check_outcome, observation_checker
from canter.envs.vec_env import VecEnv
from canter.jaxutil.devices import Devices
from canter.jaxutil.keys import KeyData
from canter.jaxutil.packing import Packing
from canter.policy.actor import Actor
from canter.policy.function import example_obs


def rollout_shapes(like: Step, steps: int, n_envs: int) -> Step:
    return jax.tree.map(
        lambda x: jax.ShapeDtypeStruct((steps, n_envs, *x.shape[2:]), x.dtype), like
    )


def collector_key(key: KeyData, number: int) -> np.ndarray:
    """Derive a key for each collector, so that those with the same weights explore differently."""
    return np.random.SeedSequence(np.asarray(key).tolist(), spawn_key=(number,)).generate_state(2)


class Rollout:
    """Steps are written straight into the few blocks that a compiled call takes."""

    def __init__(self, like: Step):
        self.packing = Packing(like, largest=np.inf)
        self.blocks = self.packing.pack(jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), like))
        self.steps: Step = self.packing.unpack(self.blocks)
        self.fields = jax.tree.leaves(self.steps)

    def write(self, where: Any, fields: list[Any]) -> None:
        for field, values in zip(self.fields, fields, strict=True):
            field[where] = values


class Collector(ABC):
    rollout: Rollout
    reports_cost = False
    tick = 0  # the step of the rollout that is being taken
    # The copies whose episodes were lost before this rollout, if any were.
    restarted: np.ndarray | None = None

    @abstractmethod
    def collect(self, weights: list[Array], key: KeyData, stopping: Callable[[], bool]) -> bool:
        """Fill the rollout, unless the run is stopped before it is complete."""

    def warm_up(self, weights: list[Array], key: KeyData) -> None:  # noqa: B027
        """Compile whatever collecting needs."""


class LocalCollector(Collector):
    def __init__(
        self, actor: Actor, vec_env: VecEnv, obs: Obs, like: Step, all_envs: int, device: Any
    ):
        """`all_envs` also counts those of other collectors, which move the schedules too."""
        self.rollout = Rollout(like)
        self._actor, self._vec_env, self.obs = actor, vec_env, obs
        self._decide = actor.explorer(all_envs, device)
        self._state = actor.initial_state(vec_env.size)
        self._check_obs = observation_checker(actor.spec)
        self._no_cost = np.zeros((vec_env.size, *actor.spec.agent_axis))
        self._ticks = jax.device_put(list(np.arange(like.last.shape[0], dtype=np.uint32)), device)

    def warm_up(self, weights: list[Array], key: KeyData) -> None:
        """Compile without calling the bounds rule on made-up observations."""
        obs = example_obs(self._actor.spec, self._vec_env.size)
        self._decide(weights, self._state, obs, key, self._ticks[0])

    def collect(self, weights: list[Array], key: KeyData, stopping: Callable[[], bool]) -> bool:
        actor, spec = self._actor, self._actor.spec
        for self.tick, tick in enumerate(self._ticks):  # noqa: B020
            if stopping():
                return False
            obs = spec.centred(actor.constrain(self.obs))
            action, memory, extras = self._decide(weights, self._state, obs, key, tick)
            decision = Decision(np.asarray(action), memory, extras)
            outcome = self._vec_env.step(actor.to_env(decision.action, obs))
            check_outcome(outcome, self._check_obs)
            self.obs, self.reports_cost = outcome.obs, self.reports_cost or outcome.cost is not None
            self._state, step = record_step(
                spec, self._state, obs, decision, outcome, self._no_cost
            )
            self.rollout.write(self.tick, jax.tree_util.tree_leaves(step))
        return True


class GatheringCollector(Collector):
    """In a run that processes share, each steps its own envs, and all get every step."""

    def __init__(self, own: LocalCollector, like: Step, devices: Devices):
        self.rollout, self._own, self._devices = Rollout(like), own, devices

    def collect(self, weights: list[Array], key: KeyData, stopping: Callable[[], bool]) -> bool:
        own, devices = self._own, self._devices
        try:
            own.collect(weights, collector_key(key, devices.rank), lambda: False)
        finally:
            self.tick = own.tick
        blocks, costs = devices.from_all((own.rollout.blocks, np.array(own.reports_cost)))
        self.reports_cost, size = bool(costs.any()), own.rollout.steps.last.shape[1]
        for rank in range(devices.processes):
            steps = own.rollout.packing.unpack([block[rank] for block in blocks])
            self.rollout.write(np.s_[:, rank * size : (rank + 1) * size], jax.tree.leaves(steps))
        return True
