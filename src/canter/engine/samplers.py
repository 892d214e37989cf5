"""Samplers give each phase the batch that it asks for.

There is one for each kind of request. A new kind of batch is a new request and a new sampler.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from canter.core.algorithm import AllLogged, Ended, Fresh, Logged, Recent, Replayed
from canter.core.experience import Step, Survey, Totals
from canter.core.schedule import Clock
from canter.datasets.store import DatasetStore
from canter.policy.transform import Transform
from canter.replay.buffer import ReplayBuffer, ReplayState
from canter.replay.priorities import PriorityState, SampledIndices

Request = TypeVar("Request")


class Experience(NamedTuple):
    """This is all that there is to learn from in one iteration, still untransformed."""

    rollout: Step | None = None
    ended: Float[Array, "4"] | None = None  # as in `MetricsAccumulator.episodes`
    store: DatasetStore | None = None
    buffer: ReplayBuffer | None = None
    replay: ReplayState | None = None


class Sample(NamedTuple):
    batch: Any
    indices: SampledIndices | None = None  # where in replay it was drawn


@dataclass(frozen=True)
class Sampler(ABC, Generic[Request]):
    request: Request

    serves_online: ClassVar[bool] = True
    serves_offline: ClassVar[bool] = False
    needs_replay: ClassVar[bool] = False

    @abstractmethod
    def sample(
        self, experience: Experience, transform: Transform, key: PRNGKeyArray, clock: Clock
    ) -> Sample: ...

    def reprioritize(
        self, state: PriorityState | None, sample: Sample, priorities: Array | None
    ) -> PriorityState | None:
        """Take the priorities that an update gave to the rows of `sample`."""
        return state


class NoSampler(Sampler[None]):
    serves_offline = True

    def sample(self, *_: Any) -> Sample:
        return Sample(None)


class RolloutSampler(Sampler[Fresh]):
    def sample(self, experience: Experience, transform: Transform, *_: Any) -> Sample:
        assert experience.rollout is not None
        return Sample(transform.steps(experience.rollout))


class EpisodeTotalsSampler(Sampler[Ended]):
    def sample(self, experience: Experience, transform: Transform, *_: Any) -> Sample:
        assert experience.ended is not None
        reward, cost, length, count = experience.ended
        costs, limit = transform.normalizer.costs, transform.algo.cost_limit
        scale = jnp.float32(transform.normalizer.cost_scale)
        if costs is not None and limit is not None:
            # Until there has been a cost, only the limit tells of its unit.
            unknown = (costs.mean == 0) & (costs.variance == 0)
            scale = jnp.where(unknown & (limit > 0), limit, scale)
        return Sample(Totals(reward, cost, length, count, scale))


class RecentRolloutsSampler(Sampler[Recent]):
    needs_replay = True

    def sample(self, experience: Experience, transform: Transform, *_: Any) -> Sample:
        assert experience.buffer is not None
        assert experience.replay is not None
        steps = experience.buffer.recent(experience.replay, self.request.rollouts)
        return Sample(transform.steps(steps))


class ReplaySampler(Sampler[Replayed]):
    needs_replay = True

    def sample(
        self, experience: Experience, transform: Transform, key: PRNGKeyArray, clock: Clock
    ) -> Sample:
        _, _, store, buffer, replay = experience
        assert buffer is not None
        assert replay is not None
        indices, window = buffer.sample(replay, self.request, key, clock, store)
        return Sample(window._replace(steps=transform.steps(window.steps)), indices)

    def reprioritize(
        self, state: PriorityState | None, sample: Sample, priorities: Array | None
    ) -> PriorityState | None:
        if state is None or sample.indices is None or priorities is None:
            return state
        if not self.request.priorities:  # another phase's request has them
            return state
        return state.updated(self.request, sample.indices, priorities)


class WholeDatasetSampler(Sampler[AllLogged]):
    serves_offline = True

    def sample(self, experience: Experience, transform: Transform, *_: Any) -> Sample:
        store = experience.store
        assert store is not None
        whole = store.window_across_episodes(jnp.zeros(1, int), len(store.at))
        return Sample(transform.steps(whole.steps))


class DatasetSampler(Sampler[Logged]):
    serves_online, serves_offline = False, True

    def sample(
        self, experience: Experience, transform: Transform, key: PRNGKeyArray, clock: Clock
    ) -> Sample:
        assert experience.store is not None
        rows = experience.store.draw(self.request, key)
        return Sample(self.batch_at(rows, experience.store, transform, key))

    def batch_at(
        self, rows: Array, store: DatasetStore, transform: Transform, key: PRNGKeyArray
    ) -> Any:
        window = store.window(rows, self.request.length)
        window = window._replace(steps=transform.steps(window.steps))
        if self.request.hindsight:
            return store.hindsight(rows, window)
        if not self.request.starts:
            return window
        starts = transform.observation(store.draw_starts(len(rows), jax.random.fold_in(key, 1)))
        return Survey(window, starts, store.value_per_cost / transform.normalizer.cost_scale)


SAMPLERS: dict[type, type[Sampler]] = {
    type(None): NoSampler,
    Fresh: RolloutSampler,
    Ended: EpisodeTotalsSampler,
    Recent: RecentRolloutsSampler,
    Replayed: ReplaySampler,
    AllLogged: WholeDatasetSampler,
    Logged: DatasetSampler,
}


def sampler_for(request: Any) -> Sampler:
    return SAMPLERS[type(request)](request)
