"""How new a state is, in this episode and in the whole run (Badia et al. 2020, section 2)."""

from collections.abc import Callable
from typing import NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from canter.core.arrays import Tree
from canter.maths.averages import Moments, masked_mean
from canter.nets.layers import Linear
from canter.nets.network import Network

EMBEDDING_SIZE, CLASSIFIER_WIDTH = 32, 128
NEIGHBOURS, CLUSTER_DISTANCE, KERNEL_WIDTH, PSEUDO_COUNT = 10, 0.008, 1e-4, 1e-3
LARGEST_MULTIPLIER = 5.0


class EpisodicMemory(NamedTuple):
    """One environment's episodic memory is a ring buffer of the newest embeddings."""

    embeddings: Float[Array, "capacity size"]
    seen: Int[Array, ""]

    @classmethod
    def empty(cls, capacity: int, size: int = EMBEDDING_SIZE) -> Self:
        return cls(jnp.zeros((capacity, size)), jnp.int32(0))

    def visit(
        self, embedding: Float[Array, " size"], distances: Moments
    ) -> tuple["EpisodicMemory", Float[Array, ""], Float[Array, ""]]:
        """Add a state. Also return its reward (algorithm 1) and its mean squared distance.

        An episode's first state earns none. `distances` are those of the whole run: beside one
        episode's alone, the drift of a learning embedding would make standing still look new.
        """
        capacity = len(self.embeddings)
        squares = ((self.embeddings - embedding) ** 2).sum(-1)
        squares = jnp.where(jnp.arange(capacity) < self.seen, squares, jnp.inf)
        nearest = -jax.lax.top_k(-squares, min(NEIGHBOURS, capacity))[0]
        distance = masked_mean(nearest, jnp.isfinite(nearest))
        relative = nearest / jnp.maximum(distances.add(distance).mean, 1e-12)
        kernel = KERNEL_WIDTH / (jnp.maximum(relative - CLUSTER_DISTANCE, 0) + KERNEL_WIDTH)
        reward = jnp.where(self.seen > 0, 1 / (jnp.sqrt(kernel.sum()) + PSEUDO_COUNT), 0)
        embeddings = self.embeddings.at[self.seen % capacity].set(embedding)
        return EpisodicMemory(embeddings, self.seen + 1), reward, distance


class Novelty(eqx.Module):
    embedding: Network  # keeps what the agent can influence, since it must reveal the action
    classifier: tuple[Linear, Linear]
    random: Network  # never trained (Burda et al. 2019)
    predictor: Network
    errors: Moments
    distances: Moments

    def __init__(self, network: Callable[..., Network], actions: int, key: PRNGKeyArray):
        keys = jax.random.split(key, 5)
        self.embedding, self.random, self.predictor = (network(EMBEDDING_SIZE, k) for k in keys[:3])
        hidden = Linear(2 * EMBEDDING_SIZE, CLASSIFIER_WIDTH, keys[3])
        self.classifier = hidden, Linear(CLASSIFIER_WIDTH, actions, keys[4])
        self.errors, self.distances = Moments.empty(), Moments.empty()

    def distillation_error(self, value: Tree) -> Float[Array, "*batch"]:
        return ((self.predictor(value) - jax.lax.stop_gradient(self.random(value))) ** 2).mean(-1)

    def lifelong_factor(self, value: Tree) -> Float[Array, "*batch"]:
        """Return the lifelong novelty that multiplies the episodic reward in equation 1."""
        score = (self.distillation_error(value) - self.errors.mean) / jnp.sqrt(
            self.errors.variance + 1e-12
        )
        return jnp.clip(1 + score, 1, LARGEST_MULTIPLIER)

    def inverse_dynamics_loss(
        self, value: Tree, next_value: Tree, action: Array
    ) -> Float[Array, "*batch"]:
        both = jnp.concatenate([self.embedding(value), self.embedding(next_value)], axis=-1)
        logits = self.classifier[1](jax.nn.relu(self.classifier[0](both)))
        return optax.softmax_cross_entropy_with_integer_labels(logits, action)
