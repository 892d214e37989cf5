"""An actor and state-value critics, with or without memory, for any kind of action."""

from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from canter.maths.averages import Moments
from canter.maths.branches import Branches, FlatMask, joint_sums, legal_by_branch
from canter.maths.choices import Values
from canter.maths.distributions import Categorical, Gaussian, Hybrid
from canter.nets.network import Network, Outputs
from canter.nets.sequence.memory import Memory

Distribution = Categorical | Gaussian | Hybrid

SMALLEST_VALUE_VARIANCE = 0.01


def value_std(scale: Moments) -> Float[Array, ""]:
    return jnp.sqrt(jnp.maximum(scale.variance, SMALLEST_VALUE_VARIANCE))


class Memories(NamedTuple):
    actor: Memory | None
    critic: Memory | None
    cost_critic: Memory | None


class Behaviour(NamedTuple):
    """This is stored with a step that may be learned from after the policy has moved on."""

    memory: Memories
    policy: Distribution


class ActorCriticModel(eqx.Module):
    actor: Network
    critic: Network | None
    cost_critic: Network | None  # only where a cost limit is kept
    log_std: Float[Array, "*agents action_size"] | None  # the same in every state
    value_scale: Moments | None  # of the returns, if the critic learns them standardised
    branches: Branches = eqx.field(static=True)
    squash_mean: bool = eqx.field(static=True)

    def denormalize(self, value: Array) -> Array:
        """Turn the critic's output into a return."""
        scale = self.value_scale
        return value if scale is None else value_std(scale) * value + scale.mean

    def joint_probabilities(self, policy: Any) -> Values:
        return jnp.exp(joint_sums(self.branches, policy.log_probs))

    def policy(self, outputs: Outputs, mask: FlatMask) -> Distribution:
        """Return the distribution that the actor's first outputs stand for."""
        if self.log_std is None:
            return self._choices(outputs, mask)
        size, choices = self.log_std.shape[-1], sum(self.branches)
        mean = jnp.tanh(outputs[..., :size]) if self.squash_mean else outputs[..., :size]
        point = Gaussian(mean, jnp.broadcast_to(self.log_std, mean.shape))
        if mask is not None and mask.shape[-1] > choices:
            # A dimension that the agent lacks is the same in every policy.
            point = Gaussian(*(jnp.where(mask[..., choices:], x, 0) for x in point))
        if not choices:
            return point
        legal = None if mask is None else mask[..., :choices]
        return Hybrid(self._choices(outputs[..., size:], legal), point)

    def _choices(self, outputs: Outputs, mask: FlatMask) -> Categorical:
        outputs = outputs[..., : len(self.branches) * max(self.branches)]
        logits = outputs.reshape(*outputs.shape[:-1], len(self.branches), -1)
        return Categorical.masked(logits, legal_by_branch(self.branches, mask))
