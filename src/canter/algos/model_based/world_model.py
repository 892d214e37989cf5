"""DreamerV3's world model: what it predicts, and its loss on replayed sequences."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from canter.core.arrays import Tree, expand_like
from canter.core.experience import Obs, Step
from canter.core.spaces import map_at
from canter.core.spec import Spec
from canter.maths.branches import Branches, as_inputs
from canter.maths.symlog import TwoHot, symlog
from canter.nets.encoders import Encoder, Flatten
from canter.nets.world_models.decoders import Decoder
from canter.nets.world_models.rssm import Belief, Chances, Dense, Rssm, two_hot_head

DYNAMICS_WEIGHT, REPRESENTATION_WEIGHT, FREE_NATS = 0.5, 0.1, 1.0  # equations 4 and 5

Flags = Bool[Array, "time batch"]


class ReplayedSequences(NamedTuple):
    """Observations in order, each with the step that led to it. An episode's last has a frame."""

    obs: Obs
    first: Flags  # of an episode or a sequence, so no step led to it
    action: Array
    reward: Float[Array, "time batch"]
    terminated: Flags
    real: Flags  # not padding

    @classmethod
    def of(cls, steps: Step) -> "ReplayedSequences":
        """Return as many frames as there are steps.

        Each start takes one, so the last steps are left out.
        """
        length, rows = steps.last.shape
        starts = jnp.concatenate([jnp.ones((1, rows), bool), steps.last[:-1]])
        slots = jnp.arange(length)[:, None]
        arrives = slots + jnp.cumsum(starts, axis=0)  # the frame of each step's `next_obs`
        index = (arrives < slots[..., None]).sum(1), jnp.arange(rows)
        step, first = jax.tree.map(lambda x: x[index], steps), arrives[index] != slots
        seen = (Obs(obs.value, obs.mask) for obs in (step.obs, step.next_obs))
        obs = jax.tree.map(lambda a, b: jnp.where(expand_like(first, a), a, b), *seen)
        real = jnp.ones_like(first) if step.obs.alive is None else step.obs.alive
        return cls(obs, first, step.action, step.reward, step.terminated & ~first, real)


def _divergence(posterior: Chances, prior: Chances) -> Float[Array, "time batch"]:
    return (posterior * jnp.log(posterior / prior)).sum((-2, -1))


class WorldModel(eqx.Module):
    encoder: Encoder
    embedder: Dense
    rssm: Rssm
    expander: Dense
    decoder: Decoder
    reward: Dense
    goes_on: Dense
    legal: Dense | None  # if the environment has masks, imagined actions obey predicted ones
    branches: Branches = eqx.field(static=True)

    def __init__(
        self,
        spec: Spec,
        widths: tuple[int, ...],
        recurrent: int,
        code: tuple[int, int],
        bins: int,
        key: PRNGKeyArray,
    ):
        keys, belief = jax.random.split(key, 8), recurrent + code[0] * code[1]
        self.encoder, self.branches = Encoder(spec.observation_space, keys[0], True), spec.branches
        seen = self.encoder.size + spec.masked * spec.mask_size
        *inner, width = widths
        self.embedder = Dense(seen, tuple(inner), width, keys[1])
        self.rssm = Rssm(width, spec.mask_size + spec.action_size, recurrent, code, keys[2])
        self.expander = Dense(belief, tuple(inner), width, keys[3])
        self.decoder = Decoder(self.encoder, width, keys[4])
        self.reward = two_hot_head(belief, widths, bins, keys[5])
        self.goes_on = Dense(belief, widths, 1, keys[6])
        self.legal = Dense(belief, widths, spec.mask_size, keys[7]) if spec.masked else None

    def _squashed(self, value: Tree) -> Tree:
        """Return the observation with the symlog of each vector."""
        plain = [path for part, path in self.encoder.with_paths if isinstance(part, Flatten)]
        return map_at(lambda x: symlog(x.astype(jnp.float32)), value, plain)

    def embed(self, obs: Obs) -> Array:
        inputs = [self.encoder(self._squashed(obs.value))]
        if self.legal is not None:
            every = jnp.ones((*inputs[0].shape[:-1], len(self.legal.output.bias)))
            inputs.append(every if obs.mask is None else every * obs.mask)
        return jax.nn.silu(self.embedder(*inputs))

    def loss(
        self, sequences: ReplayedSequences, key: PRNGKeyArray
    ) -> tuple[dict[str, Array], Belief]:
        """Return the terms of equation 4 for each sequence, and the belief at each frame."""
        action, stop = as_inputs(self.branches, sequences.action), jax.lax.stop_gradient
        belief, posterior = self.rssm.observe(
            self.embed(sequences.obs), action, sequences.first, key
        )
        prior, expanded = self.rssm.prior(belief.recurrent), jax.nn.silu(self.expander(*belief))
        goes_on = self.goes_on(*belief)[..., 0]
        seen = self.decoder.error(self.encoder, expanded, self._squashed(sequences.obs.value))
        terms = {
            "observation": seen,
            "reward": jnp.where(
                sequences.first, 0, TwoHot(self.reward(*belief)).loss(sequences.reward)
            ),
            "ending": jax.nn.softplus(jnp.where(sequences.terminated, goes_on, -goes_on)),
            "dynamics": DYNAMICS_WEIGHT
            * jnp.maximum(_divergence(stop(posterior), prior), FREE_NATS),
            "representation": REPRESENTATION_WEIGHT
            * jnp.maximum(_divergence(posterior, stop(prior)), FREE_NATS),
        }
        if self.legal is not None and sequences.obs.mask is not None:
            logits = self.legal(*belief)
            terms["mask"] = jax.nn.softplus(jnp.where(sequences.obs.mask, -logits, logits)).sum(-1)
        return {f"loss/{name}": (x * sequences.real).mean(0) for name, x in terms.items()}, belief
