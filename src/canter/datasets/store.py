"""A data set on the device, as compiled updates draw from it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from canter.core.algorithm import Logged
from canter.core.arrays import AnyArray, Tree
from canter.core.experience import Hindsight, Obs, ReturnRange, Step, Window

Rows = Int[AnyArray, " rows"]


class DatasetStore(NamedTuple):
    observations: Obs  # each once; the steps point into them
    at: Rows
    next_at: Rows
    action: Tree  # in the agent's form
    reward: Float[AnyArray, " rows"]
    cost: Float[AnyArray, " rows"] | None
    terminated: Bool[AnyArray, " rows"]
    truncated: Bool[AnyArray, " rows"]
    training: Rows  # those that are not held out
    within_limit: Rows | None  # of these, the ones of episodes that keep the cost limit
    starts: Rows  # of these, the ones that begin an episode
    value_per_cost: Float[AnyArray, ""]  # see `Survey`
    spent: Float[AnyArray, " rows"] | None = None  # in the episode before each step, for Saute
    time: Rows | None = None  # these three as in `Hindsight`
    return_to_go: Float[AnyArray, " rows"] | None = None
    returns: ReturnRange | None = None

    def draw(self, request: Logged, key: PRNGKeyArray) -> Rows:
        rows = self.within_limit if request.within_limit else self.training
        return _among(rows, request.batch_size, key)

    def draw_starts(self, count: int, key: PRNGKeyArray) -> Obs:
        return _take(self.observations, _take(self.at, _among(self.starts, count, key)))

    def window(self, start: Rows, length: int) -> Window:
        steps, stops = self._steps(self._following(start, length))
        valid = jnp.concatenate([jnp.ones_like(steps.last[:1]), jnp.cumsum(stops, axis=0) == 0])
        return Window(steps, valid, jnp.ones(len(start)))

    def hindsight(self, start: Rows, window: Window) -> Hindsight:
        assert self.returns is not None
        rows = self._following(start, len(window.valid))
        return Hindsight(
            window, _take(self.time, rows), _take(self.return_to_go, rows), self.returns
        )

    def window_across_episodes(self, start: Rows, length: int) -> Window:
        """The first episode follows the last."""
        steps, stops = self._steps((start + jnp.arange(length)[:, None]) % len(self.at))
        last = jnp.concatenate([stops, steps.last[-1:]])
        steps = steps._replace(truncated=last & ~steps.terminated, last=last)
        return Window(steps, jnp.ones_like(last), jnp.ones(len(start)))

    def _following(self, start: Rows, length: int) -> Int[Array, "length batch"]:
        return jnp.minimum(start + jnp.arange(length)[:, None], len(self.at) - 1)

    def _steps(self, rows: Int[Array, "length batch"]) -> tuple[Step, Array]:
        """Return the steps, and flags for the rows that their own successor does not follow."""
        at, next_at, action, reward, cost, terminated, truncated = _take(self[1:8], rows)
        obs, next_obs = _take(self.observations, at), _take(self.observations, next_at)
        cost, last = jnp.zeros_like(reward) if cost is None else cost, terminated | truncated
        if self.spent is not None:
            spent = _take(self.spent, rows)
            obs, next_obs = obs._replace(spent=spent), next_obs._replace(spent=spent + cost)
        steps = Step(obs, action, reward, cost, next_obs, terminated, truncated, last)
        return steps, last[:-1] | (next_at[:-1] != at[1:])


def _among(rows: Rows, count: int, key: PRNGKeyArray) -> Rows:
    return _take(rows, jax.random.randint(key, (count,), 0, len(rows)))


def _take(tree: Tree, rows: Array) -> Tree:
    return jax.tree.map(lambda x: jnp.asarray(x).at[rows].get(mode="promise_in_bounds"), tree)
