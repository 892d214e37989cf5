"""The replay store: a ring of steps in the order in which they happened."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from canter.core.agent import Replayed
from canter.core.arrays import aligned
from canter.core.experience import Step, Window
from canter.core.schedule import Clock
from canter.data.priorities import SumTree

# Keeps a step whose error was once zero from never being drawn again.
SMALLEST_PRIORITY = 1e-6

Indices = Int[Array, " batch"]


class ReplayState(NamedTuple):
    steps: Step  # one leading axis: time-major, so a copy's next step is `n_envs` further on
    cursor: Int[Array, ""]
    filled: Int[Array, ""]
    tree: SumTree | None
    top_priority: Float[Array, ""] | None


@dataclass(frozen=True)
class Replay:
    """Pure operations on a `ReplayState`, for rollouts of shape `(horizon, n_envs)`."""

    request: Replayed
    horizon: int
    n_envs: int

    @property
    def capacity(self) -> int:
        """A whole number of rollouts, so that writing one never wraps round.

        It has two rows or more, so that it never holds only the filler of an autoreset.
        """
        block = self.horizon * self.n_envs
        return -(-max(self.request.capacity, 2 * self.n_envs) // block) * block

    def empty(self, rollout: Step) -> ReplayState:
        """`rollout` only lends its shapes and types."""
        steps = jax.tree.map(lambda x: jnp.zeros((self.capacity, *x.shape[2:]), x.dtype), rollout)
        zero = jnp.zeros((), jnp.int32)
        if self.request.priorities is None:
            return ReplayState(steps, zero, zero, None, None)
        return ReplayState(steps, zero, zero, SumTree.empty(self.capacity), jnp.ones(()))

    def add(self, state: ReplayState, rollout: Step) -> ReplayState:
        block = self.horizon * self.n_envs
        rows = jax.tree.map(lambda x: x.reshape(block, *x.shape[2:]), rollout)
        steps = jax.tree.map(
            lambda ring, new: jax.lax.dynamic_update_slice_in_dim(ring, new, state.cursor, 0),
            state.steps,
            rows,
        )
        tree = state.tree
        if tree is not None:
            mass = jnp.full(block, self._mass(state.top_priority))
            if rows.obs.alive is not None:
                mass = jnp.where(_anyone(rows.obs.alive), mass, 0)
            tree = tree.set(state.cursor + jnp.arange(block), mass)
        cursor = (state.cursor + block) % self.capacity
        filled = jnp.minimum(state.filled + block, self.capacity)
        return ReplayState(steps, cursor, filled, tree, state.top_priority)

    def sample(self, state: ReplayState, key: PRNGKeyArray, clock: Clock) -> tuple[Indices, Window]:
        if state.tree is None or self.request.priorities is None:
            start = self._draw_uniformly(state, key)
            return start, self.window(state, start, jnp.ones(len(start)))
        start = state.tree.draw(key, self.request.batch_size)
        mass = state.tree.mass(start)
        weight = (mass.min() / mass) ** self.request.priorities.beta(clock)
        return start, self.window(state, start, weight)

    def window(self, state: ReplayState, start: Indices, weight: Float[Array, " batch"]) -> Window:
        ahead = self.n_envs * jnp.arange(self.request.length)[:, None]
        index = start[None] if self.request.length == 1 else (start + ahead) % self.capacity
        steps = jax.tree.map(lambda ring: ring.at[index].get(mode="promise_in_bounds"), state.steps)
        stored = ahead <= (state.cursor - 1 - start) % self.capacity
        ended_before = jnp.cumsum(steps.last, axis=0) > steps.last
        return Window(steps, stored & ~ended_before, weight)

    def reprioritize(
        self, state: ReplayState, start: Indices, priority: Float[Array, " batch"]
    ) -> ReplayState:
        if state.tree is None or state.top_priority is None:
            return state
        return state._replace(
            tree=state.tree.set(start, self._mass(priority)),
            top_priority=jnp.maximum(state.top_priority, priority.max()),
        )

    def cut(self, state: ReplayState) -> ReplayState:
        """Mark the episodes in progress as truncated, for when their environments are gone."""
        newest = (state.cursor - 1 - jnp.arange(self.n_envs)) % self.capacity
        steps = state.steps
        going = aligned(~steps.last[newest], steps.truncated)
        truncated = steps.truncated.at[newest].set(steps.truncated[newest] | going)
        last = steps.last.at[newest].set(True)
        return state._replace(steps=steps._replace(truncated=truncated, last=last))

    def _mass(self, priority: Array | None) -> Array:
        assert self.request.priorities is not None
        assert priority is not None
        return jnp.maximum(priority, SMALLEST_PRIORITY) ** self.request.priorities.alpha

    def _draw_uniformly(self, state: ReplayState, key: PRNGKeyArray) -> Indices:
        def draw(key: PRNGKeyArray) -> Indices:
            return jax.random.randint(key, (self.request.batch_size,), 0, state.filled)

        alive = state.steps.obs.alive
        if alive is None:
            return draw(key)

        # Padding is drawn again. No two fillers follow each other, so this soon ends.
        def redraw(drawn: tuple[Indices, PRNGKeyArray]) -> tuple[Indices, PRNGKeyArray]:
            start, (key, fresh) = drawn[0], jax.random.split(drawn[1])
            return jnp.where(_anyone(alive[start]), start, draw(fresh)), key

        key, first = jax.random.split(key)
        return jax.lax.while_loop(
            lambda drawn: ~_anyone(alive[drawn[0]]).all(), redraw, (draw(first), key)
        )[0]


def _anyone(alive: Bool[Array, " rows *agents"]) -> Bool[Array, " rows"]:
    return alive.reshape(len(alive), -1).any(-1)
