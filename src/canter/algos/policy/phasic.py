"""The three losses of Cobbe et al. 2021, "Phasic Policy Gradient", each with its own optimiser.

The actor has one more output, a value, through which the auxiliary phase teaches it the critic's
features. That phase's targets are computed when it begins; the paper keeps those of the rollouts.
"""

from collections.abc import Callable
from typing import NamedTuple

from jaxtyping import PRNGKeyArray

from canter.algos.policy.critic import CriticLearner, critic_losses
from canter.algos.policy.learner import Examples, Losses, PolicyState, present_policy, unrolled
from canter.algos.policy.model import ActorCritic
from canter.algos.policy.surrogate import PolicyGradient
from canter.core.agent import Update
from canter.core.options import NonNegative, Size
from canter.core.schedule import Clock
from canter.maths.averages import masked_mean
from canter.nets.adam import Adam


class Optimizers(NamedTuple):
    """Beside the policy's."""

    value: Adam
    joint: Adam


def with_optimizer(name: str, state: PolicyState, learn: Callable[[PolicyState], Update]) -> Update:
    learned, metrics, _ = learn(PolicyState(state.model, getattr(state.auxiliary, name)))
    optimizers = state.auxiliary._replace(**{name: learned.optimizer})
    return Update(state._replace(model=learned.model, auxiliary=optimizers), metrics)


class Phasic(CriticLearner, PolicyGradient):
    aux_every: Size = 8
    """The paper's N_π: rollouts between auxiliary phases."""
    aux_epochs: Size = 6
    """Passes of each auxiliary phase."""
    clone_coef: NonNegative = 1.0
    """The paper's β: weight of the KL that holds the policy in place meanwhile."""

    @property
    def extra_outputs(self) -> int:
        return 1

    def init(self, model: ActorCritic) -> PolicyState:
        return super().init(model)._replace(auxiliary=Optimizers(Adam.of(model), Adam.of(model)))

    def value_loss(self, model: ActorCritic, batch: Examples) -> Losses:
        losses = critic_losses(model, batch)
        return losses["loss/value"] / 2, losses

    def joint_loss(self, model: ActorCritic, batch: Examples) -> Losses:
        """With the critic's loss, which shares no weights with it."""
        assert batch.value_target is not None
        outputs, alive = unrolled(model.actor, batch.memory.actor, batch), batch.obs.alive
        head = masked_mean((outputs[..., -1] - batch.value_target) ** 2, alive)
        kl = masked_mean(batch.policy.kl(model.policy(outputs, batch.obs.mask)), alive)  # type: ignore[arg-type]
        total = head / 2 + self.clone_coef * kl + self.value_loss(model, batch)[0]
        return total, {"loss/aux_value": head, "policy/aux_kl": kl}

    def distil(
        self, state: PolicyState, sequences: Examples, key: PRNGKeyArray, clock: Clock
    ) -> Update:
        """The auxiliary phase."""
        sequences = sequences._replace(policy=present_policy(state.model, sequences))
        return with_optimizer(
            "joint",
            state,
            lambda own: self.epochs(self.aux_epochs, own, sequences, self.joint_loss, key, clock),
        )
