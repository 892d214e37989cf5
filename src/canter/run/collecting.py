"""Collecting a rollout from Python environments, around a compiled `act`."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from canter.core.experience import Obs, Step
from canter.envs.frames import check_finite, shown_check
from canter.envs.pool import Outcome, Pool
from canter.run.acting import Actor, blank_obs
from canter.run.devices import Devices
from canter.run.packing import Packing
from canter.run.runtime import KeyData


def check_outcome(outcome: Outcome, check_obs: Callable[[Obs], None]) -> None:
    check_finite("reward", outcome.reward)
    if outcome.cost is not None:
        check_finite("cost", outcome.cost)
    check_obs(outcome.next_obs)
    if outcome.obs is not outcome.next_obs:
        check_obs(outcome.obs)


def resized(like: Step, steps: int, copies: int) -> Step:
    return jax.tree.map(
        lambda x: jax.ShapeDtypeStruct((steps, copies, *x.shape[2:]), x.dtype), like
    )


def own_key(key: KeyData, number: int) -> np.ndarray:
    """So that collectors with the same weights explore differently."""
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
        """Compile."""


class LocalCollector(Collector):
    def __init__(
        self, actor: Actor, pool: Pool, obs: Obs, like: Step, all_copies: int, device: Any
    ):
        """`all_copies` also counts those of other collectors, which move the schedules too."""
        self.rollout = Rollout(like)
        self._actor, self._pool, self.obs = actor, pool, obs
        self._decide = actor.explorer(all_copies, device)
        self._mind = actor.new_mind(pool.size)
        self._check_obs = shown_check(actor.spec)
        self._no_cost = np.zeros((pool.size, *actor.spec.agent_axis))
        self._ticks = jax.device_put(list(np.arange(like.last.shape[0], dtype=np.uint32)), device)

    def warm_up(self, weights: list[Array], key: KeyData) -> None:
        """Without calling the bounds rule on made-up observations."""
        obs = blank_obs(self._actor.spec, self._pool.size)
        self._decide(weights, self._mind, obs, key, self._ticks[0])

    def collect(self, weights: list[Array], key: KeyData, stopping: Callable[[], bool]) -> bool:
        actor, spec = self._actor, self._actor.spec
        for self.tick, tick in enumerate(self._ticks):  # noqa: B020
            if stopping():
                return False
            obs = spec.centred(actor.shown(self.obs))
            action, memory, extras = self._decide(weights, self._mind, obs, key, tick)
            action = np.asarray(action)
            outcome = self._pool.step(actor.executed(action, obs))
            check_outcome(outcome, self._check_obs)
            reward, cost, next_obs, terminated, truncated, self.obs = outcome
            if cost is None:
                cost = self._no_cost
            else:
                self.reports_cost = True
            last, next_obs = outcome.last, spec.centred(spec.restricted(next_obs))
            if spec.padded and obs.alive is not None:  # nothing flows into or out of a filler
                terminated, last = terminated | ~obs.alive, last | ~obs.alive
            mind = self._mind.told(reward, cost)
            if mind.spent is not None:
                obs = obs._replace(spent=self._mind.spent)
                next_obs = next_obs._replace(spent=mind.spent)
            step = obs, action, reward, cost, next_obs, terminated, truncated, last, extras
            self.rollout.write(self.tick, jax.tree_util.tree_leaves(step))
            self._mind = mind.after(memory, last)
        return True


class GatheringCollector(Collector):
    """In a run that processes share, each steps its own copies, and all get every step."""

    def __init__(self, own: LocalCollector, like: Step, devices: Devices):
        self.rollout, self._own, self._devices = Rollout(like), own, devices

    def collect(self, weights: list[Array], key: KeyData, stopping: Callable[[], bool]) -> bool:
        own, devices = self._own, self._devices
        try:
            own.collect(weights, own_key(key, devices.rank), lambda: False)
        finally:
            self.tick = own.tick
        blocks, costs = devices.from_all((own.rollout.blocks, np.array(own.reports_cost)))
        self.reports_cost, size = bool(costs.any()), own.rollout.steps.last.shape[1]
        for rank in range(devices.processes):
            steps = own.rollout.packing.unpack([block[rank] for block in blocks])
            self.rollout.write(np.s_[:, rank * size : (rank + 1) * size], jax.tree.leaves(steps))
        return True
