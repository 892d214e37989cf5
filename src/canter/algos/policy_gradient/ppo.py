"""PPO: Schulman et al. 2017, "Proximal Policy Optimization Algorithms", with the clipped objective.

The actor and the critic are separate networks. An action of several parts has one joint ratio. The
refinements of Yu et al. 2022 and OpenRL are options, and each is off by default.
"""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any, ClassVar

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray
from pydantic import Field

from canter.algos.policy_gradient.batch import (
    Loss,
    Predictions,
    RolloutBatch,
    current_values,
    unroll,
)
from canter.algos.policy_gradient.cloning import BehaviourCloning, CloningOptions
from canter.algos.policy_gradient.model import Distribution
from canter.algos.policy_gradient.on_policy import OnPolicy
from canter.algos.policy_gradient.value_norm import ValueNormOptions, normalize_value_targets
from canter.core.algorithm import About, Phase, Update
from canter.core.experience import Step
from canter.core.options import NonNegative, Options, Positive, Real, Share, Size
from canter.core.schedule import Clock, ScheduledAmount, constant
from canter.core.spec import ANY_ACTIONS, Spec
from canter.maths.averages import Moments, masked_mean, masked_means
from canter.maths.losses import (
    clipped_surrogate,
    dual_clip_surrogate,
    log_probability_ratio,
    ratio_metrics,
    value_loss,
)
from canter.maths.returns import PerStep, gae
from canter.nets.adam import Adam, clip_by_global_norm

KL_TOLERANCE = 1.5  # times target_kl


class GAEOptions(Options):
    gae_lambda: Share = 0.95
    """The λ of GAE: from one-step advantages (0) to Monte Carlo returns (1)."""


class ClipOptions(Options):
    clip_range: ScheduledAmount = constant(0.2)
    """The paper's ε: how far the probability ratio may move from 1 and still be rewarded."""


class ValueLossOptions(Options):
    vf_coef: NonNegative = 0.5
    """Weight of each critic's loss."""


def compute_advantages(algo: Any, model: Any, steps: Step, multiplier: Any = None) -> RolloutBatch:
    """Apply GAE (equations 11 and 12). Under a constraint, cost lowers the advantages."""
    estimator = partial(gae, gamma=algo.gamma, gae_lambda=algo.gae_lambda)
    batch = algo.batch_with_advantages(model, steps, estimator)
    advantage = algo.constraint.objective(batch.advantage, batch.cost_advantage, multiplier)
    return batch._replace(advantage=advantage)


class PPO(OnPolicy, GAEOptions, ClipOptions, ValueLossOptions, ValueNormOptions, CloningOptions):
    about: ClassVar = About("ppo", "policy", "Schulman et al. 2017", ANY_ACTIONS)
    model_options: ClassVar[tuple[str, ...]] = (
        *OnPolicy.model_options,
        *("value_norm", "policy_vf_coef"),
    )
    # Logged actions have the static scale, which only this map of the bounds keeps.
    with_data: ClassVar[dict[str, Any]] = {"bc_epochs": 10, "bounds_map": "clip"}

    target_kl: ScheduledAmount | None = None
    """Skip the rest of a rollout's epochs once a minibatch's KL passes 1.5 times this."""
    n_minibatches: Size | None = None
    """Minibatches in each epoch, in the place of batch_size."""
    dual_clip: Annotated[Real, Field(gt=1)] | None = None
    """The ratio beyond which a step of negative advantage weighs no more (Ye et al. 2020)."""
    clip_range_vf: ScheduledAmount | None = None
    """Value clipping: how far an estimate may move in one update and still lower its loss."""
    huber_delta: Positive | None = None
    """The error beyond which the critic's Huber loss is linear, or None for the squared error."""
    policy_vf_coef: NonNegative | None = None
    """Give the actor a value head of its own to learn, with this weight."""
    separate_grad_norms: bool = False
    """Clip the actor's gradient and each critic's to max_grad_norm apart, not together."""

    def update(self, state: Any, rollout: Step, key: PRNGKeyArray, clock: Clock) -> Update:
        """This is algorithm 1: several epochs of minibatch steps on one rollout."""
        state, batch = self.prepare(state, rollout)
        loss, max_kl = partial(self.loss, clock=clock), self.max_kl(clock)
        return self.run_epochs(state, batch, loss, key, clock, epochs=self.n_epochs, max_kl=max_kl)

    def prepare(self, state: Any, rollout: Step) -> tuple[Any, RolloutBatch]:
        """Return the state and the batch that the epochs start from."""
        batch = self.to_sequences(compute_advantages(self, state.model, rollout, state.multiplier))
        model, batch = normalize_value_targets(self, state.model, batch, self.actor_has_value_head)
        if self.clip_range_vf is not None:
            batch = batch._replace(old_predictions=self.predict(model, batch))
        return state._replace(model=model), batch

    def loss(self, model: Any, batch: RolloutBatch, clock: Clock) -> Loss:
        """This is equation 9, negated."""
        actor_outputs, value, cost_value = self.predict(model, batch)
        actor_loss, actor_metrics = self.actor_loss(model, actor_outputs, batch, clock)
        critic_loss, critic_metrics = self.critic_loss(value, cost_value, batch, clock)
        return actor_loss + critic_loss, actor_metrics | critic_metrics

    def actor_loss(self, model: Any, outputs: Array, batch: RolloutBatch, clock: Clock) -> Loss:
        policy = model.policy(outputs, batch.obs.mask)
        log_ratio, advantage = self.log_ratio(policy, batch), self.normalized_advantage(batch)
        per_step = {
            "loss/policy": -self.surrogate(jnp.exp(log_ratio), advantage, clock),
            "policy/entropy": policy.entropy(),
            **ratio_metrics(log_ratio, self.clip_range(clock)),
        }
        metrics = masked_means(per_step, self.team.policy_mask(batch.obs.alive))
        loss = metrics["loss/policy"] - self.ent_coef(clock) * metrics["policy/entropy"]
        if self.policy_vf_coef is not None:
            old = batch.old_predictions and batch.old_predictions.actor_outputs[..., -1]
            head_loss = self.value_loss(outputs[..., -1], old, batch.value_target, batch, clock)
            return loss + self.policy_vf_coef * head_loss, metrics | {
                "loss/policy_value": head_loss
            }
        return loss, metrics

    def log_ratio(self, policy: Distribution, batch: RolloutBatch) -> PerStep:
        return log_probability_ratio(policy.log_prob(batch.action), batch.old_log_prob)

    def surrogate(self, ratio: PerStep, advantage: PerStep, clock: Clock) -> PerStep:
        """This is equation 7, which the actor maximises."""
        objective = clipped_surrogate(ratio, advantage, self.clip_range(clock))
        if self.dual_clip is not None:
            return dual_clip_surrogate(objective, advantage, self.dual_clip)
        return objective

    def critic_loss(self, value: Any, cost_value: Any, batch: RolloutBatch, clock: Clock) -> Loss:
        _, old, old_cost = batch.old_predictions or (None, None, None)
        metrics = {"loss/value": self.value_loss(value, old, batch.value_target, batch, clock)}
        if cost_value is not None:
            cost_loss = self.value_loss(cost_value, old_cost, batch.cost_target, batch, clock)
            metrics["loss/cost_value"] = cost_loss
        return self.vf_coef * sum(metrics.values(), jnp.zeros(())), metrics

    def value_loss(
        self, value: PerStep, old_value: Any, target: Any, batch: RolloutBatch, clock: Clock
    ) -> Float[Array, ""]:
        clip_range = None if self.clip_range_vf is None else self.clip_range_vf(clock)
        losses = value_loss(value, target, self.huber_delta, old_value, clip_range)
        return masked_mean(losses, self.team.value_mask(batch.obs.alive))

    def predict(self, model: Any, batch: RolloutBatch) -> Predictions:
        actor_outputs = unroll(model.actor, batch.memory.actor, batch)
        return Predictions(actor_outputs, *current_values(model, batch))

    def max_kl(self, clock: Clock) -> Any:
        return None if self.target_kl is None else KL_TOLERANCE * self.target_kl(clock)

    def clip_gradients(self, grads: Any) -> Any:
        if not self.separate_grad_norms:
            return super().clip_gradients(grads)
        clip = partial(clip_by_global_norm, max_norm=self.max_grad_norm)
        actor = clip(replace(grads, critic=None, cost_critic=None))
        return replace(actor, critic=clip(grads.critic), cost_critic=clip(grads.cost_critic))

    def sequences_per_minibatch(self, length: int, sequences: int) -> int:
        if self.n_minibatches is None:
            return super().sequences_per_minibatch(length, sequences)
        return max(sequences // self.n_minibatches, 1)

    @property
    def actor_has_value_head(self) -> bool:
        return self.policy_vf_coef is not None

    def build(self, spec: Spec, key: PRNGKeyArray) -> Any:
        value_scale = None if self.value_norm is None else Moments.empty()
        return replace(super().build(spec, key), value_scale=value_scale)

    def init(self, model: Any) -> Any:
        return super().init(model)._replace(cloning=Adam.of(model) if self.bc_epochs else None)

    def phases(self) -> tuple[Phase, ...]:
        return *super().phases(), *BehaviourCloning(self).phases()
