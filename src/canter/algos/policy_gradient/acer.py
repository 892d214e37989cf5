"""ACER: Wang et al. 2017, "Sample Efficient Actor-Critic with Experience Replay", algorithm 2.

It learns from each rollout once on-policy, and then from the replay buffer. The actor and the
critic are separate networks. An action of several parts counts as one joint choice.
"""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Literal, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from canter.algos.common.joint import check_joint
from canter.algos.policy_gradient.batch import (
    Loss,
    RolloutBatch,
    current_policy,
    policy_log_ratio,
    total_loss,
    unroll,
)
from canter.algos.policy_gradient.from_replay import FromReplay
from canter.algos.policy_gradient.model import ActorCriticModel, Memories
from canter.algos.policy_gradient.ppo import ValueLossOptions
from canter.core.algorithm import About, Fresh, Phase, Update
from canter.core.experience import Obs, Step, Window
from canter.core.options import Positive, Share
from canter.core.schedule import Clock, ScheduledAmount, constant
from canter.core.spec import DISCRETE, Spec
from canter.maths.branches import to_joint
from canter.maths.choices import Choice, Values, gather
from canter.maths.returns import Trajectory
from canter.nets.adam import Adam
from canter.nets.network import Network, unroll_with_successors

SMALLEST_PROBABILITY = 1e-6  # is added to a probability that is divided by


class ACERState(NamedTuple):
    model: ActorCriticModel
    optimizer: Adam
    average_actor: Network


def truncated_gradient(
    pi: Values, mu: Values, q: Values, action: Choice, advantage: Float[Array, "*batch"], c: float
) -> Values:
    """Return equation 9, the gradient with respect to the probabilities `pi`."""
    taken = jax.nn.one_hot(action, pi.shape[-1])
    sampled = taken * jnp.minimum(c, pi / (mu + SMALLEST_PROBABILITY)) * advantage[..., None]
    # π · [1 - c/ρ]₊ is [π - c·μ]₊.
    correction = jax.nn.relu(pi - c * mu) * (q - (pi * q).sum(-1, keepdims=True))
    return (sampled + correction) / (pi + SMALLEST_PROBABILITY)


def within_trust_region(g: Values, k: Values, delta: float) -> Values:
    """Return the vector nearest to `g` whose product with `k` is at most `delta` (equation 12)."""
    overshoot = ((k * g).sum(-1) - delta) / (k * k).sum(-1)
    return g - jax.nn.relu(overshoot)[..., None] * k


class ACER(FromReplay, ValueLossOptions):
    about: ClassVar = About("acer", "replayed policy", "Wang et al. 2017", DISCRETE)
    chooses_by: ClassVar = "joint"

    normalize_advantage: Literal[False] = False
    """Always off, as the sampled term and its correction must keep one scale."""
    ent_coef: ScheduledAmount = constant(0.01)
    retrace_lambda: Share = 1.0
    """The λ that multiplies every trace coefficient of Retrace."""
    rho_clip: Positive = 10.0
    """The paper's c: the importance ratio beyond which the critic stands in for the return."""
    trust_region: Positive | None = 1.0
    """The paper's δ, or None for no trust region."""
    average_decay: Share = 0.99
    """The paper's α: the share of itself that the average policy keeps at each step."""

    def update_on(self, state: ACERState, steps: Step, key: PRNGKeyArray, clock: Clock) -> Update:
        model, batch = state.model, self.compute_advantages(state.model, steps)
        average = current_policy(replace(model, actor=state.average_actor), batch)
        loss = partial(self.loss, clock=clock, average=model.joint_probabilities(average))
        state, metrics, _ = self.gradient_step(state, batch, loss, clock)
        rate = 1 - self.average_decay
        average_actor = optax.incremental_update(state.model.actor, state.average_actor, rate)
        return Update(state._replace(average_actor=average_actor), metrics)

    def compute_advantages(self, model: ActorCriticModel, steps: Step) -> RolloutBatch:
        """The critic's targets are Retrace's (equation 5)."""
        batch = self.rollout_batch(model, steps)
        outputs, next_outputs = unroll_with_successors(model.actor, batch.memory.actor, steps)
        policy = model.policy(outputs, steps.obs.mask)
        next_policy = model.policy(next_outputs, steps.next_obs.mask)
        q, next_q = unroll_with_successors(model.critic, batch.memory.critic, steps)
        target = Trajectory.of(steps, self.gamma).retrace(
            gather(q, to_joint(model.branches, steps.action)),
            (model.joint_probabilities(next_policy) * next_q).sum(-1),
            jnp.exp(policy_log_ratio(policy, batch)),
            self.retrace_lambda,
        )
        value = (model.joint_probabilities(policy) * q).sum(-1)
        return batch._replace(advantage=target - value, value_target=target)

    def loss(self, model: Any, batch: RolloutBatch, clock: Clock, average: Values) -> Loss:
        assert batch.value_target is not None
        policy, q = current_policy(model, batch), unroll(model.critic, batch.memory.critic, batch)
        pi, mu = model.joint_probabilities(policy), model.joint_probabilities(batch.old_policy)
        action = to_joint(model.branches, batch.action)
        g = truncated_gradient(pi, mu, q, action, batch.advantage, self.rho_clip)
        if self.trust_region is not None:
            g = within_trust_region(g, -average / (pi + SMALLEST_PROBABILITY), self.trust_region)
        per_step = {
            "loss/policy": -(jax.lax.stop_gradient(g) * pi).sum(-1),
            "loss/value": (gather(q, action) - batch.value_target) ** 2,
            "policy/entropy": policy.entropy(),
        }
        return total_loss(per_step, batch, self.ent_coef(clock), self.vf_coef)

    def update(self, state: ACERState, window: Window, key: PRNGKeyArray, clock: Clock) -> Update:
        return self.update_on(state, window.steps, key, clock)

    def phases(self) -> tuple[Phase, ...]:
        return Phase("fresh", self.update_on, Fresh()), *super().phases()

    def new_critic(self, spec: Spec, key: PRNGKeyArray) -> Network:
        return self.team.critic(spec, spec.n_joint, key)

    def init(self, model: ActorCriticModel) -> ACERState:
        return ACERState(model, Adam.of(model), jax.tree.map(jnp.copy, model.actor))

    def value(self, model: Any, memory: Memories, obs: Obs) -> Float[Array, " batch"]:
        policy = model.policy(model.actor.step(memory.actor, obs.value)[1], obs.mask)
        q = model.critic.step(memory.critic, obs.value)[1]
        return (model.joint_probabilities(policy) * q).sum(-1)

    def check(self, spec: Spec) -> None:
        check_joint(self.about.name, spec)
