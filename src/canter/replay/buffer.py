"""The replay store: a ring of steps in the order in which they happened."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from canter.core.algorithm import Recent, Replayed
from canter.core.arrays import expand_like
from canter.core.experience import Step, Window
from canter.core.schedule import Clock
from canter.datasets.store import DatasetStore
from canter.replay.frame_store import Layout
from canter.replay.images import Images, ImageStore
from canter.replay.priorities import PriorityState, SampledIndices, mixed_in, sampling_weight
from canter.replay.sum_tree import SumTree

Indices = Int[Array, " batch"]


class ReplayState(NamedTuple):
    steps: Step  # one leading axis: time-major, so a env's next step is `n_envs` further on
    cursor: Int[Array, ""]
    filled: Int[Array, ""]
    tree: SumTree | None = None
    top_priority: Float[Array, ""] | None = None
    data_tree: SumTree | None = None
    images: Images | None = None

    @property
    def held(self) -> Int[Array, ""]:
        """Return how many of the newest rows are whole."""
        return self.filled if self.images is None else self.images.whole_rows

    @property
    def priority_state(self) -> PriorityState | None:
        if self.tree is None or self.top_priority is None:
            return None
        return PriorityState(self.tree, self.top_priority, self.data_tree)

    def with_priorities(self, priority_state: PriorityState | None) -> "ReplayState":
        return self if priority_state is None else self._replace(**priority_state._asdict())


@dataclass(frozen=True)
class ReplayBuffer:
    """This holds pure operations on a `ReplayState`, for rollouts of shape `(horizon, n_envs)`."""

    requests: tuple[Replayed | Recent, ...]
    horizon: int
    n_envs: int
    layouts: tuple[Layout, ...] = ()
    demonstrated: int = 0  # steps in the data set

    @property
    def capacity(self) -> int:
        """Return a whole number of rollouts, so that writing one never wraps round.

        It has two rows or more, so that it never holds only the filler of an autoreset.
        """
        block = self.horizon * self.n_envs
        wanted = (
            r.rollouts * block if isinstance(r, Recent) else r.capacity for r in self.requests
        )
        return -(-max(*wanted, 2 * self.n_envs) // block) * block

    @property
    def _prioritized(self) -> Replayed | None:
        return next((r for r in self.requests if isinstance(r, Replayed) and r.priorities), None)

    @property
    def _images(self) -> ImageStore | None:
        """Return None also where every row must stay whole."""
        lengths = [r.length for r in self.requests if isinstance(r, Replayed)]
        if not self.layouts or len(lengths) < len(self.requests):
            return None
        return ImageStore(self.layouts, self.capacity, self.horizon, self.n_envs, max(lengths))

    def empty(self, rollout: Step) -> ReplayState:
        """`rollout` only lends its shapes and types."""
        images = None
        if self._images:
            images, rollout = self._images.empty(rollout)
        steps = jax.tree.map(lambda x: jnp.zeros((self.capacity, *x.shape[2:]), x.dtype), rollout)
        zero = jnp.zeros((), jnp.int32)
        priority_state = (
            PriorityState.empty(self.capacity, self.demonstrated) if self._prioritized else None
        )
        return ReplayState(steps, zero, zero, images=images).with_priorities(priority_state)

    def add(self, state: ReplayState, rollout: Step) -> ReplayState:
        block, images, tree = self.horizon * self.n_envs, state.images, state.tree
        oldest, lost = jnp.zeros(0, jnp.int32), jnp.zeros(0, bool)
        if self._images and images:
            images, rollout = self._images.add(images, rollout)
        rows = jax.tree.map(lambda x: x.reshape(block, *x.shape[2:]), rollout)
        steps = jax.tree.map(
            lambda ring, new: jax.lax.dynamic_update_slice_in_dim(ring, new, state.cursor, 0),
            state.steps,
            rows,
        )
        if self._images and images and state.images:
            images, oldest, lost = self._images.give_up(state.images, images, steps, state.cursor)
        cursor = (state.cursor + block) % self.capacity
        filled = jnp.minimum(state.filled + block, self.capacity)
        added = state._replace(steps=steps, cursor=cursor, filled=filled, images=images)
        if self._prioritized and tree and state.top_priority is not None:
            index, opens = self._new_starts(added, self._prioritized, rows)
            mass = jnp.where(opens, sampling_weight(self._prioritized, state.top_priority), 0)
            lost &= (oldest - state.cursor) % self.capacity >= block  # the others are new rows
            # In one write, since between two XLA would copy the tree.
            new = index, mass, jnp.ones_like(opens)
            tree = tree.set(*map(jnp.append, new, (oldest, jnp.zeros(len(oldest)), lost)))
        return added._replace(tree=tree)

    def sample(
        self,
        state: ReplayState,
        request: Replayed,
        key: PRNGKeyArray,
        clock: Clock,
        store: DatasetStore | None = None,
    ) -> tuple[SampledIndices, Window]:
        if request.priorities and state.priority_state:
            drawn, weight = state.priority_state.draw(request, key, clock)
        else:
            drawn, weight = self._draw_uniformly(state, request, key), jnp.ones(request.batch_size)
        window = self.window(state, request, drawn.start)
        if store is not None and drawn.data_start is not None and drawn.demonstrated is not None:
            read = store.window_across_episodes if request.across_episodes else store.window
            window = _merged(window, read(drawn.data_start, request.length), drawn.demonstrated)
        return drawn, window._replace(weight=weight)

    def window(self, state: ReplayState, request: Replayed, start: Indices) -> Window:
        ahead = self.n_envs * jnp.arange(request.length)[:, None]
        index = start[None] if request.length == 1 else (start + ahead) % self.capacity
        steps = self._steps(state, index)
        if request.across_episodes:
            return Window(steps, jnp.ones_like(steps.last), jnp.ones(len(start)))
        stored = ahead <= (state.cursor - 1 - start) % self.capacity
        ended_before = jnp.cumsum(steps.last, axis=0) > steps.last
        return Window(steps, stored & ~ended_before, jnp.ones(len(start)))

    def recent(self, state: ReplayState, rollouts: int) -> Step:
        age = jnp.arange(rollouts * self.horizon * self.n_envs)[::-1].reshape(-1, self.n_envs)
        steps = self._steps(state, (state.cursor - 1 - age) % self.capacity)
        alive = age < state.filled
        if steps.obs.alive is not None:
            alive = expand_like(alive, steps.obs.alive) & steps.obs.alive
        return steps._replace(obs=steps.obs._replace(alive=alive))

    def cut(self, state: ReplayState, envs: Bool[Array, " envs"]) -> ReplayState:
        """Mark their episodes in progress as truncated, for when the environments are gone."""
        newest = (state.cursor - self.n_envs + jnp.arange(self.n_envs)) % self.capacity
        steps = state.steps
        going = expand_like(envs & ~steps.last[newest], steps.truncated)
        truncated = steps.truncated.at[newest].set(steps.truncated[newest] | going)
        last = steps.last.at[newest].set(steps.last[newest] | envs)
        return state._replace(steps=steps._replace(truncated=truncated, last=last))

    def _steps(self, state: ReplayState, index: Array) -> Step:
        steps = jax.tree.map(lambda ring: ring.at[index].get(mode="promise_in_bounds"), state.steps)
        return self._images.restore(state.images, steps) if self._images and state.images else steps

    def _too_young(self, request: Replayed) -> int:
        """Return how many of the newest rows cannot start a window yet."""
        return (request.length - 1) * self.n_envs if request.across_episodes else 0

    def _new_starts(self, state: ReplayState, request: Replayed, rows: Step) -> tuple[Array, Array]:
        """Return the rows whose priority the new `rows` settle, and which of them start a
        window.
        """
        too_young, block = self._too_young(request), len(rows.last)
        age = jnp.arange(min(block + too_young, self.capacity))[::-1]
        index = (state.cursor - 1 - age) % self.capacity
        opens = (index // self.n_envs % request.stride == 0) | (age == state.held - 1)
        if request.across_episodes:
            return index, opens & (too_young <= age) & (age < state.held)
        return index, opens if rows.obs.alive is None else opens & _anyone(rows.obs.alive)

    def _draw_uniformly(
        self, state: ReplayState, request: Replayed, key: PRNGKeyArray
    ) -> SampledIndices:
        size, block = (request.batch_size,), self.horizon * self.n_envs
        reach = jnp.minimum(state.held, max(request.capacity, block, 2 * self.n_envs))
        all_rows = request.capacity > self.capacity - block and state.images is None

        def draw(key: PRNGKeyArray) -> Indices:
            if all_rows and not request.across_episodes:
                return jax.random.randint(key, size, 0, state.filled)
            age = jax.random.randint(key, size, self._too_young(request), reach)
            return (state.cursor - 1 - age) % self.capacity

        alive = state.steps.obs.alive
        if alive is None or request.across_episodes:
            drawn = SampledIndices(draw(key))
        else:
            # Padding is drawn again. No two fillers follow each other, so this soon ends.
            def redraw(drawn: tuple[Indices, PRNGKeyArray]) -> tuple[Indices, PRNGKeyArray]:
                start, (key, fresh) = drawn[0], jax.random.split(drawn[1])
                return jnp.where(_anyone(alive[start]), start, draw(fresh)), key

            later, first = jax.random.split(key)
            start, _ = jax.lax.while_loop(
                lambda drawn: ~_anyone(alive[drawn[0]]).all(), redraw, (draw(first), later)
            )
            drawn = SampledIndices(start)
        if request.demonstrations is None:
            return drawn
        data_key, coin_key = jax.random.split(jax.random.fold_in(key, 2))
        drawn = drawn._replace(data_start=jax.random.randint(data_key, size, 0, self.demonstrated))
        return mixed_in(request, drawn, coin_key, reach, self.demonstrated)


def _merged(own: Window, shown: Window, demonstrated: Bool[Array, " batch"]) -> Window:
    steps = shown.steps._replace(extras=jax.tree.map(jnp.zeros_like, own.steps.extras))
    unbounded = own.steps.obs._replace(bounds=None)  # a data set holds no bounds
    own = own._replace(steps=own.steps._replace(obs=unbounded))
    if own.steps.obs.alive is not None:
        steps = steps._replace(obs=steps.obs._replace(alive=jnp.ones_like(own.steps.obs.alive)))

    def either(theirs: Array, ours: Array) -> Array:
        return jnp.where(expand_like(demonstrated[None], ours), theirs.astype(ours.dtype), ours)

    steps, valid = jax.tree.map(either, (steps, shown.valid), (own.steps, own.valid))
    return Window(steps, valid, own.weight, demonstrated)


def _anyone(alive: Bool[Array, " rows *agents"]) -> Bool[Array, " rows"]:
    return alive.reshape(len(alive), -1).any(-1)
