"""The batch that a policy gradient's loss is given, and what such losses share."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from canter.algos.policy_gradient.model import ActorCriticModel, Distribution, Memories
from canter.core.algorithm import Metrics
from canter.core.experience import Obs
from canter.core.schedule import Clock
from canter.maths.averages import masked_means
from canter.maths.losses import clipped_surrogate, log_probability_ratio, ratio_metrics
from canter.maths.returns import PerStep
from canter.nets.network import Network
from canter.nets.sequence.memory import Memory

Loss = tuple[Float[Array, ""], Metrics]  # what to minimise, and what to log


class Predictions(NamedTuple):
    actor_outputs: Array
    value: PerStep | None
    cost_value: PerStep | None


class RolloutBatch(NamedTuple):
    """Its leading axes are `(time, sequences)`. Without memory, a minibatch has one time step."""

    obs: Obs
    action: Array
    last: Bool[Array, "time batch"]
    memory: Memories  # as it was before each step
    old_policy: Distribution  # that the action was sampled from
    old_log_prob: PerStep
    advantage: PerStep
    value_target: PerStep | None = None
    cost_advantage: PerStep | None = None
    cost_target: PerStep | None = None
    explained_variance: PerStep | None = None  # by the critic, of the whole rollout's targets
    next_obs: Obs | None = None  # only for a loss that needs it
    old_predictions: Predictions | None = None  # before the epochs, if the value loss is clipped


def unroll(network: Any, memory: Memory | None, batch: RolloutBatch) -> Array:
    """Run a network along the batch's sequences, from the memory stored with their first steps."""
    return network.unroll(None if memory is None else memory[0], batch.obs.value, batch.last)


def current_policy(model: ActorCriticModel, batch: RolloutBatch) -> Distribution:
    return model.policy(unroll(model.actor, batch.memory.actor, batch), batch.obs.mask)


def current_values(model: ActorCriticModel, batch: RolloutBatch) -> tuple[Any, Any]:
    """Return the estimates of the critic and of the cost critic, or None where there is none."""

    def estimate(critic: Network | None, memory: Memory | None) -> PerStep | None:
        return None if critic is None else unroll(critic, memory, batch)[..., 0]

    memory = batch.memory
    return estimate(model.critic, memory.critic), estimate(model.cost_critic, memory.cost_critic)


def policy_log_ratio(policy: Distribution, batch: RolloutBatch) -> PerStep:
    return log_probability_ratio(policy.log_prob(batch.action), batch.old_log_prob)


def squared_value_errors(model: ActorCriticModel, batch: RolloutBatch) -> dict[str, PerStep]:
    value, cost_value = current_values(model, batch)
    errors = {"loss/value": (value - batch.value_target) ** 2}
    if cost_value is not None:
        errors["loss/cost_value"] = (cost_value - batch.cost_target) ** 2
    return errors


def total_loss(
    per_step: dict[str, PerStep], batch: RolloutBatch, ent_coef: float, vf_coef: float = 0.0
) -> Loss:
    """Average each term over the batch, and add the policy's, the entropy's and any critics'."""
    means = masked_means(per_step, batch.obs.alive)
    critics = means.get("loss/value", 0) + means.get("loss/cost_value", 0)
    return means["loss/policy"] - ent_coef * means["policy/entropy"] + vf_coef * critics, means


def clipped_terms(
    algo: Any, model: ActorCriticModel, batch: RolloutBatch, clock: Clock
) -> dict[str, PerStep]:
    """Return PPO's clipped objective and its metrics, for the algorithms that borrow just that."""
    policy, clip_range = current_policy(model, batch), algo.clip_range(clock)
    log_ratio, advantage = policy_log_ratio(policy, batch), algo.normalized_advantage(batch)
    return {
        "loss/policy": -clipped_surrogate(jnp.exp(log_ratio), advantage, clip_range),
        "policy/entropy": policy.entropy(),
        **ratio_metrics(log_ratio, clip_range),
    }
