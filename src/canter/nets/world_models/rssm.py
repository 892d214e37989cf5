"""The recurrent state-space model of DreamerV3 (Hafner et al. 2023, equation 3).

Its state is a recurrent vector h, and a code z of several one-hot choices.
"""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from canter.maths.symlog import leaning_to_zero
from canter.nets.layers import LayerNorm, Linear

UNIFORM_SHARE = 0.01

Recurrent = Float[Array, "*batch recurrent"]
Chances = Float[Array, "*batch codes classes"]
Luck = Float[Array, "*batch codes"] | None  # uniform draws; None takes the likeliest class


def unimix(logits: Array, legal: Array | None = None) -> Array:
    """Return the softmax with a little of the uniform distribution, so that no logarithm is
    extreme.
    """
    uniform = jax.nn.softmax(jnp.zeros_like(logits), where=legal)
    return (1 - UNIFORM_SHARE) * jax.nn.softmax(logits, where=legal) + UNIFORM_SHARE * uniform


def sample_codes(chances: Chances, luck: Luck) -> Float[Array, "*batch code"]:
    """Sample one-hot codes, with the straight-through gradient of their probabilities.

    One draw for a code is quicker than Gumbel's.
    """
    classes = chances.shape[-1]
    if luck is None:
        picked = chances.argmax(-1)
    else:
        below = chances @ jnp.triu(jnp.ones((classes, classes - 1)))
        picked = (below < luck[..., None]).sum(-1)
    code = jax.nn.one_hot(picked, classes) + (chances - jax.lax.stop_gradient(chances))
    return code.reshape(*code.shape[:-2], -1)


class Dense(eqx.Module):
    """It has normalised hidden layers with SiLU, and a linear output."""

    hidden: tuple[Linear, ...]
    norms: tuple[LayerNorm, ...]
    output: Linear

    def __init__(
        self,
        inputs: int,
        widths: tuple[int, ...],
        outputs: int,
        key: PRNGKeyArray,
        scale: float = 1,
    ):
        """`scale` is that of the output's first weights."""
        sizes, keys = (inputs, *widths, outputs), jax.random.split(key, len(widths) + 1)
        *hidden, output = map(Linear, sizes, sizes[1:], keys)
        self.hidden, self.norms = tuple(hidden), tuple(map(LayerNorm, widths))
        self.output = jax.tree.map(lambda x: scale * x, output)

    def __call__(self, *inputs: Array) -> Array:
        x = jnp.concatenate(inputs, axis=-1)
        for layer, norm in zip(self.hidden, self.norms, strict=True):
            x = jax.nn.silu(norm(layer(x)))
        return self.output(x)


def two_hot_head(inputs: int, widths: tuple[int, ...], bins: int, key: PRNGKeyArray) -> Dense:
    """Make a head for the logits of a `TwoHot`, whose first predictions are near 0."""
    dense = Dense(inputs, widths, bins, key)
    return eqx.tree_at(lambda dense: dense.output.bias, dense, leaning_to_zero(bins))


class Belief(NamedTuple):
    recurrent: Recurrent
    code: Float[Array, "*batch code"]


class Rssm(eqx.Module):
    mixer: Linear
    gates: Linear
    norms: tuple[LayerNorm, LayerNorm]
    predictor: Dense
    observer: Dense
    classes: int = eqx.field(static=True)

    def __init__(
        self,
        embedding: int,
        actions: int,
        recurrent: int,
        code: tuple[int, int],
        key: PRNGKeyArray,
    ):
        """`code` is the number of choices in z, and the classes of each."""
        keys, size, self.classes = jax.random.split(key, 4), code[0] * code[1], code[1]
        self.mixer = Linear(size + actions, recurrent, keys[0])
        self.gates = Linear(2 * recurrent, 3 * recurrent, keys[1])
        self.norms = LayerNorm(recurrent), LayerNorm(3 * recurrent)
        self.predictor = Dense(recurrent, (recurrent,), size, keys[2])
        self.observer = Dense(recurrent + embedding, (recurrent,), size, keys[3])

    @property
    def codes(self) -> int:
        return len(self.predictor.output.bias) // self.classes

    def initial_state(self) -> Float[Array, " recurrent"]:
        return jnp.zeros_like(self.mixer.bias)

    def advance(self, belief: Belief, action: Array) -> Recurrent:
        """This is the sequence model: a GRU with normalised gates."""
        action *= self.codes**0.5  # or the code, which is mostly noise at first, would drown it
        x = jax.nn.silu(self.norms[0](self.mixer(jnp.concatenate([belief.code, action], axis=-1))))
        gates = self.norms[1](self.gates(jnp.concatenate([belief.recurrent, x], axis=-1)))
        reset, new, update = jnp.split(gates, 3, axis=-1)
        update = jax.nn.sigmoid(update - 1)  # leans to remembering at first
        return update * jnp.tanh(jax.nn.sigmoid(reset) * new) + (1 - update) * belief.recurrent

    def prior(self, recurrent: Recurrent) -> Chances:
        return self._chances(self.predictor(recurrent))

    def posterior(self, recurrent: Recurrent, embedding: Array) -> Chances:
        return self._chances(self.observer(recurrent, embedding))

    def _chances(self, logits: Array) -> Chances:
        return unimix(logits.reshape(*logits.shape[:-1], -1, self.classes))

    def observe(
        self, embedding: Array, action: Array, first: Bool[Array, "time batch"], key: PRNGKeyArray
    ) -> tuple[Belief, Chances]:
        """Filter the observations along the first axis.

        Each `action` led to its frame, unless that is a `first`.
        """

        def step(belief: Belief, frame: tuple[Array, ...]) -> tuple[Belief, tuple[Belief, Chances]]:
            embedding, action, first, luck = frame
            recurrent = jnp.where(
                first[:, None], self.initial_state(), self.advance(belief, action)
            )
            chances = self.posterior(recurrent, embedding)
            belief = Belief(recurrent, sample_codes(chances, luck))
            return belief, (belief, chances)

        rows, luck = first.shape[1], jax.random.uniform(key, (*first.shape, self.codes))
        sizes = len(self.initial_state()), self.codes * self.classes
        nothing = Belief(*(jnp.zeros((rows, size)) for size in sizes))
        return jax.lax.scan(step, nothing, (embedding, action, first, luck))[1]
