"""The policy-gradient learner for teams, and PPO's form of it.

A minibatch keeps the agents of a step together, so `batch_size` counts environment steps.
"""

from dataclasses import replace
from typing import Any, ClassVar, Literal

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from canter.algos.multi.team import (
    SHARING,
    Teamwork,
    living_mean,
    living_sum,
    together,
    viewed,
    viewed_steps,
)
from canter.algos.policy.learner import Examples, PerStep, PolicyLearner
from canter.algos.policy.model import ActorCritic, Memories
from canter.algos.policy.refined import Refined
from canter.core.experience import Obs, Step
from canter.core.options import Size
from canter.core.schedule import ScheduledAmount, constant
from canter.core.spec import Spec


class TeamActors(Teamwork, PolicyLearner):
    model_options: ClassVar[tuple[str, ...]] = (*PolicyLearner.model_options, *SHARING)
    # A central critic sees more through the environment's state().
    critic_only: ClassVar = ()  # type: ignore[misc]

    n_envs: Size = 8
    ent_coef: ScheduledAmount = constant(0.01)

    def seen(self, obs: Obs) -> Obs:
        return viewed(obs)

    def new_actor(self, spec: Spec, outputs: int, key: PRNGKeyArray) -> Any:
        return self.members(spec, outputs, key, memory=self.memory, output_gain=0.01)

    def build(self, spec: Spec, key: PRNGKeyArray) -> ActorCritic:
        model = super().build(spec, key)
        if self.share_parameters or model.log_std is None:
            return model
        return replace(model, log_std=jnp.tile(model.log_std, (*spec.agent_axis, 1)))


class TeamPPO(TeamActors, Refined):
    """Each agent follows its own reward."""

    model_options: ClassVar[tuple[str, ...]] = (*Refined.model_options, *SHARING)

    n_epochs: Size = 5
    separate_grad_norms: bool = True
    value_norm: Literal["running", "popart"] | None = "popart"
    policy_active_masks: bool = True
    """Leave absent agents out of the actor's loss."""
    value_active_masks: bool = True
    """Leave absent agents out of the critic's loss."""

    def acting_rows(self, batch: Examples) -> Array | None:
        return batch.obs.alive if self.policy_active_masks else None

    def valued_rows(self, batch: Examples) -> Array | None:
        return batch.obs.alive if self.value_active_masks else None

    def judged(self, model: ActorCritic, steps: Step) -> Examples:
        return super().judged(model, viewed_steps(steps))

    def value(self, model: ActorCritic, memory: Memories, obs: Obs) -> Float[Array, " batch"]:
        return self.of_the_team(super().value(model, memory, viewed(obs)), obs.alive)[..., 0]

    def of_the_team(self, values: Array, alive: Any) -> Float[Array, "*batch 1"]:
        return living_sum(values, alive) / alive.shape[-1]


class CommonGoal(TeamPPO):
    """All follow one advantage, of the team's reward. Every output of the critic estimates that."""

    def of_the_team(self, values: Array, alive: Any) -> Float[Array, "*batch 1"]:
        return living_mean(values, alive)

    def new_critic(self, spec: Spec, outputs: int, key: PRNGKeyArray) -> Any:
        return self.central(
            spec, 1, key, widths=self.critic_arch, memory=self.memory, output_gain=1.0
        )

    def judged(self, model: ActorCritic, steps: Step) -> Examples:
        return super().judged(model, together(steps))

    def advantages(
        self, model: ActorCritic, steps: Step, value: PerStep, next_value: PerStep
    ) -> tuple[PerStep, PerStep]:
        alive: Any = steps.obs.alive
        values = living_mean(value, alive), living_mean(next_value, steps.next_obs.alive)
        advantage, target = super().advantages(model, steps, *values)
        return jnp.broadcast_to(advantage, alive.shape), jnp.broadcast_to(target, alive.shape)
