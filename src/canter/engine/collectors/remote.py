"""Collectors on Ray, which feed one learner.

Each owns a share of the envs. An algorithm that learns from its newest rollout waits for them.
For one that learns only from replay, they take their next steps while it learns from the last, so
their weights are at most two batches old. Either way, timing never changes the result.
"""

import math
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array

from canter.core.algorithm import Fresh, Recent
from canter.core.errors import BoundsError, CanterError, EnvError
from canter.core.experience import Bounds, Obs
from canter.engine.collectors.local import (
    Collector,
    LocalCollector,
    Rollout,
    collector_key,
    rollout_shapes,
)
from canter.engine.collectors.remote_actor import RemoteActor
from canter.engine.learner import Learner
from canter.envs.observations import observation_checker
from canter.envs.team_actions import AnyRule
from canter.envs.vec_env import seed_global_generators
from canter.envs.workers import EnvRecipe, shares
from canter.jaxutil.keys import KeyData
from canter.policy.actor import Actor
from canter.runs.config import Settings
from canter.system.ray_cluster import Payload, thread_limit

MOST_DEATHS_IN_A_ROW = 3
SECONDS_BETWEEN_LOOKS = 0.2  # at whether the run is being stopped


def is_asynchronous(learner: Learner) -> bool:
    return not any(isinstance(phase.data, Fresh | Recent) for phase in learner.template.phases())


class Batch(NamedTuple):
    fields: list[np.ndarray]
    reports_cost: bool
    next_obs: Obs


class CurrentRule(NamedTuple):
    """This is the bounds rule as the learner's process has it, and its answer there for `obs`."""

    rule: AnyRule
    obs: Obs
    bounds: Bounds


class _RemoteCollector:
    """This is one collector, where it runs."""

    def __init__(
        self,
        recipe: EnvRecipe,
        env_indices: range,
        workers: int,
        seed: int,
        actor: tuple,
        like: Any,
    ):
        seed_global_generators(seed)
        vec_env = recipe.vec_env(env_indices, workers)
        self._actor = acting = Actor(*actor)
        obs, (steps, all_envs) = vec_env.reset(seed), like.last.shape
        observation_checker(acting.spec)(obs)
        like, device = rollout_shapes(like, steps, vec_env.size), jax.local_devices()[0]
        self._own = LocalCollector(acting, vec_env, obs, like, all_envs, device)

    def warm_up(self, weights: list[np.ndarray], key: np.ndarray) -> None:
        self._own.warm_up(jax.device_put(weights), jax.device_put(key))

    def collect(self, weights: list[np.ndarray], key: np.ndarray, now: CurrentRule | None) -> Batch:
        if now is not None:
            self._actor.rule = now.rule
            if not np.allclose(now.rule.on_host(now.obs), now.bounds, rtol=1e-6, atol=0):
                raise BoundsError(
                    "The bounds rule answers otherwise here than in the training process, as it "
                    "reads a value that was changed there. Keep that value in the rule itself (a "
                    "closure or an object), which is sent with the weights, or use workers."
                )
        self._own.collect(jax.device_put(weights), jax.device_put(key), lambda: False)
        return Batch(self._own.rollout.fields, self._own.reports_cost, self._own.obs)


class RemoteCollectors(Collector):
    def __init__(
        self,
        ray: Any,
        recipe: EnvRecipe,
        learner: Learner,
        actor: Actor,
        settings: Settings,
        seed: int,
        first_obs: Obs,
    ):
        self.rollout, self._ray, self._seed = Rollout(learner.rollout_like), ray, seed
        self._ahead, self._horizon = is_asynchronous(learner), learner.horizon
        rollouts = -(-settings.collector_steps // learner.horizon) if self._ahead else 1
        self._steps = self._taken = rollouts * learner.horizon  # of each env, in a batch
        self._env_indices, self._timeout = range(learner.n_envs), settings.worker_timeout
        self._shares = shares(learner.n_envs, settings.collectors)
        self._new_share = partial(
            _RemoteCollector,
            recipe,
            workers=settings.workers,
            actor=(actor.algo, actor.spec, actor.rule, learner.weights_like),
            like=rollout_shapes(learner.rollout_like, self._steps, learner.n_envs),
        )
        self._actors = [self._start(number) for number in range(len(self._shares))]
        self._pending: list[Any] = []
        self._rule, self._next_obs = actor.rule, [first_obs] * len(self._shares)
        self._lost = np.zeros(learner.n_envs, bool)

    def warm_up(self, weights: list[Array], key: KeyData) -> None:
        """Whatever goes wrong here comes up again in collecting, and is dealt with there."""
        sent = self._ray.put([np.array(block) for block in weights]), np.array(key)
        started = [actor.warm_up.remote(*sent) for actor in self._actors]
        self._ray.wait(started, num_returns=len(started), timeout=self._timeout)

    def collect(self, weights: list[Array], key: KeyData, stopping: Callable[[], bool]) -> bool:
        self.restarted = None
        if self._taken == self._steps:
            if not self._pending:
                self._request(weights, collector_key(key, 0))
            if not self._receive(stopping):
                return False
            if self._ahead:
                self._request(weights, collector_key(key, 1))
        span = slice(self._taken, self._taken + self._horizon)
        for share, batch in zip(self._shares, self._batches, strict=True):
            self.rollout.write(np.s_[:, share], [field[span] for field in batch.fields])
        self._taken = span.stop
        return True

    def close(self) -> None:
        for actor in self._actors:
            self._ray.kill(actor)

    def _start(self, number: int) -> Any:
        env_indices = self._env_indices[self._shares[number]]
        share = partial(self._new_share, env_indices, seed=self._seed + env_indices.start)
        payload = Payload.of(share, "The environment", thread_limit(1) | {"JAX_PLATFORMS": "cpu"})
        # It reserves no core, so that it can never wait for one that the learner's task holds.
        remote = self._ray.remote(num_cpus=0, scheduling_strategy="SPREAD")(RemoteActor)
        return remote.remote(payload)

    def _request(self, weights: list[Array], key: np.ndarray) -> None:
        self._asked = self._ray.put([np.array(block) for block in weights]), key
        self._pending = [self._ask(number) for number in range(len(self._actors))]

    def _ask(self, number: int) -> Any:
        weights, key = self._asked
        rule, obs = self._rule, self._next_obs[number]
        now = None if rule is None else CurrentRule(rule, obs, rule.on_host(obs))
        return self._actors[number].collect.remote(weights, collector_key(key, number), now)

    def _receive(self, stopping: Callable[[], bool]) -> bool:
        batches = []
        for number in range(len(self._pending)):
            batches.append(self._batch_of(number, stopping))
            if batches[-1] is None:
                return False
        self._batches, self._pending, self._taken = batches, [], 0
        self._next_obs = [batch.next_obs for batch in batches]
        self.reports_cost = any(batch.reports_cost for batch in batches)
        if self._lost.any():
            self.restarted, self._lost = self._lost, np.zeros_like(self._lost)
        return True

    def _batch_of(self, number: int, stopping: Callable[[], bool]) -> Any:
        """Return None if the run is stopped first."""
        errors, deaths = self._ray.exceptions, 0
        deadline = self._deadline()
        while not stopping():
            try:
                reply = self._ray.get(self._pending[number], timeout=SECONDS_BETWEEN_LOOKS)
            except errors.GetTimeoutError:
                if time.monotonic() < deadline:
                    continue
                raise EnvError(
                    f"Collector {number} gave no steps in {self._timeout:g} s. If it is only slow, "
                    "raise worker_timeout."
                ) from None
            except (errors.RayActorError, errors.ObjectLostError, errors.OutOfMemoryError) as error:
                if (deaths := deaths + 1) == MOST_DEATHS_IN_A_ROW:
                    raise EnvError(
                        f"Collector {number} died {deaths} times in a row. Ray says: {error}"
                    ) from None
                self._replace(number)
                deadline = self._deadline()
                continue
            if isinstance(reply, CanterError):
                raise type(reply)(f"Collector {number}: {reply}")
            return reply
        return None

    def _deadline(self) -> float:
        return time.monotonic() + (self._timeout or math.inf)

    def _replace(self, number: int) -> None:
        warnings.warn(
            f"Collector {number} died, and is replaced. Its episodes restart.", stacklevel=1
        )
        self._ray.kill(self._actors[number])
        self._seed += len(self._env_indices)
        self._actors[number] = self._start(number)
        self._pending[number] = self._ask(number)
        self._lost[self._shares[number]] = True
