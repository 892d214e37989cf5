"""PPG (Cobbe et al. 2021) from a replay buffer, with the losses of `ppg.py`.

The policy samples from the newest steps alone. The critic, which bears more reuse, samples from a
longer past, and so does the auxiliary phase.
"""

from functools import partial
from typing import ClassVar

from jaxtyping import PRNGKeyArray

from canter.algos.policy_gradient.from_replay import FromReplay
from canter.algos.policy_gradient.model import ActorCriticModel
from canter.algos.policy_gradient.ppg import (
    PhasicOptions,
    PPGState,
    auxiliary_epochs,
    critic_loss,
    policy_loss,
)
from canter.algos.policy_gradient.ppo import compute_advantages
from canter.core.algorithm import About, Phase, Update
from canter.core.experience import Window
from canter.core.options import Size
from canter.core.schedule import Clock
from canter.core.spec import UNMIXED
from canter.nets.adam import Adam


class PPGOffPolicy(FromReplay, PhasicOptions):
    about: ClassVar = About("ppg_offpolicy", "replayed policy", "Cobbe et al. 2021", UNMIXED)
    actor_has_value_head: ClassVar = True

    buffer_size: Size = 2048
    """The newest environment steps, from which the policy samples."""
    value_buffer_size: Size = 8192
    """The newest environment steps, from which the critic samples."""
    value_steps: Size = 4
    """Gradient steps of the critic, after each rollout."""

    def update(self, state: PPGState, window: Window, key: PRNGKeyArray, clock: Clock) -> Update:
        batch = compute_advantages(self, state.model, window.steps)
        return self.gradient_step(state, batch, partial(policy_loss, self, clock), clock)

    def update_critic(
        self, state: PPGState, window: Window, key: PRNGKeyArray, clock: Clock
    ) -> Update:
        batch = compute_advantages(self, state.model, window.steps)
        return self.gradient_step(state, batch, critic_loss, clock, "value_optimizer")

    def auxiliary_phase(
        self, state: PPGState, window: Window, key: PRNGKeyArray, clock: Clock
    ) -> Update:
        batch = compute_advantages(self, state.model, window.steps)
        return auxiliary_epochs(self, state, batch, key, clock)

    def phases(self) -> tuple[Phase, ...]:
        period, after = self.aux_every * self.steps_per_iteration, self.replay_starts
        one_batch = self.replay_request(self.value_buffer_size, self.batch_size)
        many = self.replay_request(self.value_buffer_size, period)
        minibatches = many.batch_size // self.sequences_per_minibatch(many.length, many.batch_size)
        steps = self.aux_epochs * minibatches
        return (
            *super().phases(),
            Phase("value", self.update_critic, one_batch, after=after, repeats=self.value_steps),
            Phase("auxiliary", self.auxiliary_phase, many, period, after, gradient_steps=steps),
        )

    def init(self, model: ActorCriticModel) -> PPGState:
        return PPGState(model, Adam.of(model), Adam.of(model), Adam.of(model))
