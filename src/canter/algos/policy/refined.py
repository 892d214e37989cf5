"""The refinements of PPO that Yu et al. 2022 and OpenRL use. Each is off by default."""

from dataclasses import replace
from functools import partial
from typing import Annotated, ClassVar

from jaxtyping import Array, Float, PRNGKeyArray
from pydantic import Field

from canter.algos.policy.cloning import Cloning
from canter.algos.policy.learner import Examples, Losses, PerStep, PolicyLearner, PolicyState
from canter.algos.policy.model import ActorCritic, Distribution
from canter.algos.policy.surrogate import Clipped, EarlyStopping, PolicyGradient
from canter.algos.policy.value_scale import ScaledValues
from canter.core.agent import Update
from canter.core.experience import Step
from canter.core.options import NonNegative, Positive, Real, Size
from canter.core.schedule import Clock, ScheduledAmount
from canter.maths.averages import masked_mean
from canter.maths.losses import clipped_value_loss, dual_clipped, huber
from canter.nets.adam import shortened


class Refined(Clipped, EarlyStopping, Cloning, ScaledValues, PolicyGradient):
    model_options: ClassVar[tuple[str, ...]] = (
        *PolicyLearner.model_options,
        "value_norm",
        "policy_vf_coef",
    )

    vf_coef: NonNegative = 0.5
    """Weight of the critic's squared error."""
    n_minibatches: Size | None = None
    """Minibatches in each epoch, in the place of batch_size."""
    dual_clip: Annotated[Real, Field(gt=1)] | None = None
    """The ratio beyond which a step of negative advantage weighs no more (Ye et al. 2020)."""
    clip_range_vf: ScheduledAmount | None = None
    """How far an estimate may move in one rollout's epochs and still lower the critic's loss."""
    huber_delta: Positive | None = None
    """The error beyond which the critic's loss is linear, or None for the squared error."""
    policy_vf_coef: NonNegative | None = None
    """Give the actor a value of its own to learn, with this weight."""
    separate_grad_norms: bool = False
    """Hold the actor's gradient and the critic's to max_grad_norm each, not together."""

    @property
    def extra_outputs(self) -> int:
        return int(self.policy_vf_coef is not None)

    def sequences_per_batch(self, length: int, sequences: int) -> int:
        if self.n_minibatches is None:
            return super().sequences_per_batch(length, sequences)
        return max(sequences // self.n_minibatches, 1)

    def valued_rows(self, batch: Examples) -> Array | None:
        """Those that count in the critic's loss."""
        return batch.obs.alive

    def policy_loss(
        self, policy: Distribution, batch: Examples, clock: Clock
    ) -> tuple[PerStep, dict[str, PerStep]]:
        loss, logged = super().policy_loss(policy, batch, clock)
        if self.dual_clip is not None:
            loss = -dual_clipped(-loss, batch.advantage, self.dual_clip)
        return loss, logged

    def value_loss(
        self, value: PerStep, old: PerStep | None, batch: Examples, clock: Clock
    ) -> Float[Array, ""]:
        """Twice Huber's, so that for small errors it is their square."""
        assert batch.value_target is not None
        if self.clip_range_vf is None or old is None:
            losses = huber(value - batch.value_target, self.huber_delta)
        else:
            reach = self.clip_range_vf(clock)
            losses = clipped_value_loss(value, old, batch.value_target, reach, self.huber_delta)
        return masked_mean(2 * losses, self.valued_rows(batch))

    def actor_loss(
        self, model: ActorCritic, outputs: Array, batch: Examples, clock: Clock
    ) -> Losses:
        loss, logged = self.surrogate(model.policy(outputs, batch.obs.mask), batch, clock)
        if self.policy_vf_coef is None:
            return loss, logged
        own = self.value_loss(outputs[..., -1], batch.old_own_value, batch, clock)
        return loss + self.policy_vf_coef * own, logged | {"loss/policy_value": own}

    def critic_loss(self, value: PerStep, batch: Examples, clock: Clock) -> Losses:
        loss = self.value_loss(value, batch.old_value, batch, clock)
        return self.vf_coef * loss, {"loss/value": loss}

    def loss(self, model: ActorCritic, batch: Examples, clock: Clock) -> Losses:
        outputs, value = self.predictions(model, batch)
        assert value is not None
        actor, logged = self.actor_loss(model, outputs, batch, clock)
        critic, more = self.critic_loss(value, batch, clock)
        return actor + critic, logged | more

    def limited(self, grads: ActorCritic) -> ActorCritic:
        if not self.separate_grad_norms:
            return super().limited(grads)
        rest = shortened(replace(grads, critic=None), self.max_grad_norm)
        return replace(rest, critic=shortened(grads.critic, self.max_grad_norm))

    def prepared(self, state: PolicyState, rollout: Step) -> tuple[PolicyState, Examples]:
        """The state and the sequences that the epochs start from."""
        model, batch = self.rescaled(state.model, self.examples(state, rollout))
        if self.clip_range_vf is not None:
            outputs, value = self.predictions(model, batch)
            batch = batch._replace(old_value=value, old_own_value=outputs[..., -1])
        return state._replace(model=model), batch

    def update(self, state: PolicyState, rollout: Step, key: PRNGKeyArray, clock: Clock) -> Update:
        loss = partial(self.loss, clock=clock)
        return self.epochs(self.n_epochs, *self.prepared(state, rollout), loss, key, clock)
