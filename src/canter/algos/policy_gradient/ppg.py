"""PPG: Cobbe et al. 2021, "Phasic Policy Gradient", algorithm 1.

Each of its three losses has its own optimiser. The actor has a value head, through which the
auxiliary phase teaches it the critic's features. That phase's targets are computed when it begins;
the paper keeps those of the rollouts.
"""

from functools import partial
from typing import Any, ClassVar, NamedTuple

from jaxtyping import PRNGKeyArray

from canter.algos.policy_gradient.batch import (
    Loss,
    RolloutBatch,
    clipped_terms,
    current_policy,
    squared_value_errors,
    total_loss,
    unroll,
)
from canter.algos.policy_gradient.model import ActorCriticModel
from canter.algos.policy_gradient.on_policy import OnPolicy
from canter.algos.policy_gradient.ppo import ClipOptions, GAEOptions, compute_advantages
from canter.core.algorithm import About, Fresh, Phase, Recent, Update
from canter.core.experience import Step
from canter.core.options import NonNegative, Size
from canter.core.schedule import Clock
from canter.core.spec import UNMIXED
from canter.maths.averages import masked_means
from canter.nets.adam import Adam


class PhasicOptions(GAEOptions, ClipOptions):
    aux_every: Size = 8
    """The paper's N_π: rollouts between auxiliary phases."""
    aux_epochs: Size = 6
    """Epochs of each auxiliary phase."""
    clone_coef: NonNegative = 1.0
    """The paper's β: weight of the KL that holds the policy in place meanwhile."""


class PPGState(NamedTuple):
    model: ActorCriticModel
    optimizer: Adam
    value_optimizer: Adam
    joint_optimizer: Adam


def policy_loss(algo: Any, clock: Clock, model: ActorCriticModel, batch: RolloutBatch) -> Loss:
    return total_loss(clipped_terms(algo, model, batch, clock), batch, algo.ent_coef(clock))


def critic_loss(model: ActorCriticModel, batch: RolloutBatch) -> Loss:
    metrics = masked_means(squared_value_errors(model, batch), batch.obs.alive)
    return metrics["loss/value"] / 2, metrics


def joint_loss(clone_coef: float, model: ActorCriticModel, batch: RolloutBatch) -> Loss:
    """Return L_joint plus the critic's loss, which shares no weights with it."""
    assert batch.value_target is not None
    outputs, old_policy = unroll(model.actor, batch.memory.actor, batch), batch.old_policy
    per_step = {
        "loss/aux_value": (outputs[..., -1] - batch.value_target) ** 2,
        "policy/aux_kl": old_policy.kl(model.policy(outputs, batch.obs.mask)),  # type: ignore[arg-type]
    }
    metrics = masked_means(per_step, batch.obs.alive)
    loss = metrics["loss/aux_value"] / 2 + clone_coef * metrics["policy/aux_kl"]
    return loss + critic_loss(model, batch)[0], metrics


def auxiliary_epochs(
    algo: Any, state: PPGState, batch: RolloutBatch, key: PRNGKeyArray, clock: Clock
) -> Update:
    batch = batch._replace(old_policy=current_policy(state.model, batch))
    loss, epochs = partial(joint_loss, algo.clone_coef), algo.aux_epochs
    return algo.run_epochs(
        state, batch, loss, key, clock, epochs=epochs, optimizer="joint_optimizer"
    )


class PPG(OnPolicy, PhasicOptions):
    about: ClassVar = About("ppg", "policy", "Cobbe et al. 2021", UNMIXED)
    actor_has_value_head: ClassVar = True

    n_epochs: Size = 1
    """The paper's E_π: passes of the policy over each rollout."""
    value_epochs: Size = 1
    """The paper's E_V: passes of the critic over each rollout."""

    def update(self, state: PPGState, rollout: Step, key: PRNGKeyArray, clock: Clock) -> Update:
        batch = self.to_sequences(compute_advantages(self, state.model, rollout))
        loss = partial(policy_loss, self, clock)
        return self.run_epochs(state, batch, loss, key, clock, epochs=self.n_epochs)

    def update_critic(
        self, state: PPGState, rollout: Step, key: PRNGKeyArray, clock: Clock
    ) -> Update:
        batch = self.to_sequences(compute_advantages(self, state.model, rollout))
        return self.run_epochs(
            state,
            batch,
            critic_loss,
            key,
            clock,
            epochs=self.value_epochs,
            optimizer="value_optimizer",
        )

    def auxiliary_phase(
        self, state: PPGState, rollouts: Step, key: PRNGKeyArray, clock: Clock
    ) -> Update:
        batch = self.to_sequences(compute_advantages(self, state.model, rollouts))
        return auxiliary_epochs(self, state, batch, key, clock)

    def phases(self) -> tuple[Phase, ...]:
        value_steps = self.value_epochs * self.minibatches_per_epoch()
        auxiliary = Phase(
            "auxiliary",
            self.auxiliary_phase,
            Recent(self.aux_every),
            every=self.aux_every * self.steps_per_iteration,
            gradient_steps=self.aux_epochs * self.minibatches_per_epoch(self.aux_every),
        )
        value = Phase("value", self.update_critic, Fresh(), gradient_steps=value_steps)
        return *super().phases(), value, auxiliary

    def init(self, model: ActorCriticModel) -> PPGState:
        return PPGState(model, Adam.of(model), Adam.of(model), Adam.of(model))
