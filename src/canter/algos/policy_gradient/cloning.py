"""A part for PPO: epochs of behaviour cloning on demonstrations, before the first rollout."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from canter.algos.policy_gradient.batch import Loss, RolloutBatch
from canter.algos.policy_gradient.model import ActorCriticModel, Memories
from canter.core.algorithm import AllLogged, Phase, Update
from canter.core.arrays import expand_like
from canter.core.experience import Step
from canter.core.options import Count, Options, Size
from canter.core.schedule import Clock
from canter.maths.averages import masked_mean


class CloningOptions(Options):
    bc_epochs: Count = 0
    """Passes of behaviour cloning over data, before the first rollout. With data, 10 by default."""
    bc_batch_size: Size = 64
    """Steps in each minibatch of behaviour cloning."""


@dataclass(frozen=True)
class BehaviourCloning:
    ppo: Any

    def phases(self) -> tuple[Phase, ...]:
        epochs = self.ppo.bc_epochs
        phase = Phase("clone", self.update, AllLogged(), "start", repeats=epochs, gradient_steps=0)
        return (phase,) if epochs else ()

    def loss(self, model: ActorCriticModel, batch: RolloutBatch, clock: Clock) -> Loss:
        policy = model.policy(self.ppo.predict(model, batch).actor_outputs, batch.obs.mask)
        negative_log_likelihood = -masked_mean(policy.log_prob(batch.action), batch.obs.alive)
        bonus = self.ppo.ent_coef(clock) * masked_mean(policy.entropy(), batch.obs.alive)
        return negative_log_likelihood - bonus, {"loss/bc": negative_log_likelihood}

    def update(self, state: Any, steps: Step, key: PRNGKeyArray, clock: Clock) -> Update:
        """Run one epoch. The sequences wrap round, from the last episode to the first."""
        ppo, rows, length = self.ppo, len(steps.last), self.ppo.bptt_length
        order = (jnp.arange(length)[:, None] + jnp.arange(0, rows, length)) % rows
        unknown: Any = None
        obs, memory = ppo.team.network_obs(steps.obs), self.memories(state.model, steps, key, clock)
        whole = RolloutBatch(obs, steps.action, steps.last, memory, unknown, unknown, unknown)
        batch, loss = jax.tree.map(lambda x: x[order, 0], whole), partial(self.loss, clock=clock)
        size = min(max(ppo.bc_batch_size // length, 1), order.shape[1])
        return ppo.run_epochs(
            state, batch, loss, key, clock, epochs=1, optimizer="cloning", minibatch_size=size
        )

    def memories(self, model: Any, steps: Step, key: PRNGKeyArray, clock: Clock) -> Memories:
        """Return the memory that the present policy would have had before each step."""
        initial = jax.tree.map(lambda x: x[None], self.ppo.begin(model))

        def advance(memory: Memories, step: Step) -> tuple[Memories, Memories]:
            def reset_at_end(initial: Array, kept: Array) -> Array:
                return jnp.where(expand_like(step.last, kept), initial, kept)

            after = self.ppo.act(model, memory, step.obs, key, clock, explore=False).memory
            return jax.tree.map(reset_at_end, initial, after), memory

        return initial if self.ppo.memory is None else jax.lax.scan(advance, initial, steps)[1]
