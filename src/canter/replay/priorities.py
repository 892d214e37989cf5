"""The priorities of replay and of demonstrations (Schaul et al. 2016, Hester et al. 2018)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from canter.core.algorithm import Replayed
from canter.core.schedule import Clock
from canter.replay.sum_tree import SumTree

# Keeps a step whose error was once zero from never being drawn again.
SMALLEST_PRIORITY = 1e-6


class SampledIndices(NamedTuple):
    """This holds where each window of a batch starts: in replay, or in the data if it is
    `demonstrated`.
    """

    start: Int[Array, " batch"]
    data_start: Int[Array, " batch"] | None = None
    demonstrated: Bool[Array, " batch"] | None = None


def sampling_weight(request: Replayed, priority: Array) -> Array:
    assert request.priorities is not None
    return jnp.maximum(priority, SMALLEST_PRIORITY) ** request.priorities.alpha


def mixed_in(
    request: Replayed,
    drawn: SampledIndices,
    key: PRNGKeyArray,
    own_mass: Array,
    data_mass: Array | int,
) -> SampledIndices:
    """Toss a coin for each window, between replay and the data."""
    assert request.demonstrations is not None
    share = request.demonstrations.share
    chance = data_mass / (data_mass + own_mass) if share is None else share
    return drawn._replace(demonstrated=jax.random.uniform(key, drawn.start.shape) < chance)


class PriorityState(NamedTuple):
    tree: SumTree
    top_priority: Float[Array, ""]  # so far, which is what a new step gets
    data_tree: SumTree | None

    @classmethod
    def empty(cls, capacity: int, demonstrated: int) -> "PriorityState":
        data_tree = None
        if demonstrated:
            ones = jnp.ones(demonstrated)
            data_tree = SumTree.empty(demonstrated).set(jnp.arange(demonstrated), ones)
        return cls(SumTree.empty(capacity), jnp.ones(()), data_tree)

    def draw(
        self, request: Replayed, key: PRNGKeyArray, clock: Clock
    ) -> tuple[SampledIndices, Float[Array, " batch"]]:
        """Draw by priority, and return the importance weights too, of which the largest is 1."""
        assert request.priorities is not None
        start, mass = self.tree.draw(key, request.batch_size)
        drawn, least = SampledIndices(start), mass.min()
        if request.demonstrations and self.data_tree:
            data_key, coin_key = jax.random.split(jax.random.fold_in(key, 1))
            data_start, data_mass = self.data_tree.draw(data_key, request.batch_size)
            drawn = drawn._replace(data_start=data_start)
            drawn = mixed_in(request, drawn, coin_key, self.tree.total, self.data_tree.total)
            assert drawn.demonstrated is not None
            mass = jnp.where(drawn.demonstrated, data_mass, mass)
            least = mass.min()
            if request.demonstrations.share is not None:  # two stores, each weighted by itself
                fellows = drawn.demonstrated == drawn.demonstrated[:, None]
                least = jnp.where(fellows, mass, jnp.inf).min(-1)
        return drawn, (least / mass) ** request.priorities.beta(clock)

    def updated(self, request: Replayed, drawn: SampledIndices, priority: Array) -> "PriorityState":
        data_tree, own = self.data_tree, None
        if request.demonstrations and data_tree and drawn.demonstrated is not None:
            assert drawn.data_start is not None
            mass = sampling_weight(request, priority + request.demonstrations.bonus)
            data_tree = data_tree.set(drawn.data_start, mass, drawn.demonstrated)
            own = ~drawn.demonstrated
        tree = self.tree.set(drawn.start, sampling_weight(request, priority), own)
        return PriorityState(tree, jnp.maximum(self.top_priority, priority.max()), data_tree)
