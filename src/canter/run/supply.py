"""Serving each phase the data that it asked for, in the form that the agent learns from."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from canter.core.agent import (
    Algorithm,
    AllLogged,
    Ended,
    Fresh,
    Logged,
    Online,
    Phase,
    Recent,
    Replayed,
)
from canter.core.experience import Step, Survey, Totals
from canter.core.schedule import Clock
from canter.data.ranking import Drawn
from canter.data.replay import Replay, ReplayState
from canter.data.store import Store
from canter.run import saute
from canter.run.normalizer import Normalizer


class Supply(NamedTuple):
    """What there is to learn from in one iteration. All of it is raw."""

    rollout: Step | None = None
    ended: Float[Array, "4"] | None = None  # as in `Tally.episodes`
    store: Store | None = None
    replay: Replay | None = None
    stored: ReplayState | None = None

    def serve(
        self, phase: Phase, algo: Algorithm, normalizer: Normalizer, key: PRNGKeyArray, clock: Clock
    ) -> tuple[Drawn | None, Any]:
        """Where in replay the batch was drawn, if it was, and the batch."""
        match phase.data:
            case Fresh() if self.rollout is not None:
                return None, _as_learned(algo, normalizer, self.rollout)
            case Ended() if self.ended is not None:
                reward, cost, length, count = self.ended
                return None, Totals(reward, cost, length, count, _cost_scale(algo, normalizer))
            case Recent(rollouts) if self.replay and self.stored:
                steps = self.replay.recent(self.stored, rollouts)
                return None, _as_learned(algo, normalizer, steps)
            case Replayed() if self.replay and self.stored:
                drawn, window = self.replay.sample(self.stored, phase.data, key, clock, self.store)
                return drawn, window._replace(steps=_as_learned(algo, normalizer, window.steps))
            case AllLogged() if self.store is not None:
                whole = self.store.window_across_episodes(jnp.zeros(1, int), len(self.store.at))
                return None, _as_learned(algo, normalizer, whole.steps)
            case Logged() if self.store is not None:
                rows = self.store.draw(phase.data, key)
                return None, logged(self.store, phase.data, rows, normalizer, key)
        return None, None


def logged(
    store: Store, request: Logged, rows: Array, normalizer: Normalizer, key: PRNGKeyArray
) -> Any:
    window = store.window(rows, request.length)
    window = window._replace(steps=normalizer.apply(window.steps))
    if request.hindsight:
        return store.hindsight(rows, window)
    if not request.starts:
        return window
    starts = normalizer.observe(store.draw_starts(len(rows), jax.random.fold_in(key, 1)))
    return Survey(window, starts, store.value_per_cost / normalizer.cost_scale)


def clipped_reward(algo: Algorithm, steps: Step) -> Array:
    most = algo.clip_reward if isinstance(algo, Online) else None
    return steps.reward if most is None else jnp.clip(steps.reward, -most, most)


def learned_reward(algo: Algorithm, normalizer: Normalizer, steps: Step) -> Array:
    """Before normalisation."""
    if not isinstance(algo, Online):
        return steps.reward
    return saute.paid(algo, normalizer, clipped_reward(algo, steps), steps.next_obs.spent)


def _cost_scale(algo: Algorithm, normalizer: Normalizer) -> Array:
    """Until there has been a cost, only the limit tells of its unit."""
    scale = jnp.float32(normalizer.cost_scale)
    if normalizer.costs is None or algo.cost_limit is None:
        return scale
    unknown = (normalizer.costs.mean == 0) & (normalizer.costs.variance == 0)
    return jnp.where(unknown & (algo.cost_limit > 0), algo.cost_limit, scale)


def _as_learned(algo: Algorithm, normalizer: Normalizer, steps: Step) -> Step:
    steps = normalizer.apply(steps._replace(reward=learned_reward(algo, normalizer, steps)))
    obs, next_obs = (saute.shown(algo, obs, obs.spent) for obs in (steps.obs, steps.next_obs))
    return steps._replace(obs=obs, next_obs=next_obs)
