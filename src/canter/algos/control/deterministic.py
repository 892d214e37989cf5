"""An actor that gives one point of the unit box, explores by added noise, and climbs a critic."""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from canter.algos.asymmetric import Asymmetric
from canter.algos.control.learner import ControlLearner, Critics, Noise
from canter.algos.joint import Layout
from canter.algos.training import Training
from canter.core.agent import Algorithm, Decision
from canter.core.experience import Obs
from canter.core.options import NonNegative
from canter.core.schedule import Clock, ScheduledAmount, linear
from canter.core.spec import Spec
from canter.maths.distributions import uniform_from
from canter.maths.returns import Transition
from canter.nets.network import Network


class DeterministicModel(NamedTuple):
    actor: Network
    critics: Critics
    cost_critics: Critics
    layout: Layout


class Deterministic(Asymmetric, ControlLearner):
    acting_options: ClassVar[tuple[str, ...]] = ("action_noise",)
    with_targets: ClassVar = ("actor", *ControlLearner.with_targets)
    critic_count: ClassVar[int] = 1
    actor_part: ClassVar[str] = "actor"

    action_noise: ScheduledAmount = linear(0.3, 0.1)
    """Deviation of the Gaussian noise added while exploring, in the unit box."""
    output_penalty: NonNegative = 1e-3
    """Weight of the actor's squared outputs, which keeps its tanh from saturating for good."""

    @classmethod
    def started_from(cls, earlier: Algorithm) -> dict[str, Any]:
        return super().started_from(earlier) | {"action_noise": 0.1}

    def actor_outputs(self, spec: Spec) -> int:
        """The point comes first."""
        return spec.action_size

    def build(self, spec: Spec, key: PRNGKeyArray) -> Any:
        actor_key, *critic_keys = jax.random.split(key, 1 + self.critic_count)
        return DeterministicModel(
            self.networks(self.for_actor(spec))(self.actor_outputs(spec), actor_key),
            self.new_critics(spec, critic_keys),
            self.new_cost_critics(spec, key),
            Layout(spec.branches, spec.action_size),
        )

    def best_action(self, model: DeterministicModel, obs: Obs) -> Array:
        return jnp.tanh(model.actor(obs.value)[..., : model.layout.size])

    def begin(self, model: DeterministicModel) -> Noise:
        return None if self.correlation is None else jnp.zeros(model.layout.size)

    def act(
        self, model: Any, memory: Noise, obs: Obs, key: PRNGKeyArray, clock: Clock, *, explore: bool
    ) -> Decision:
        action = self.best_action(model, obs)
        if not explore:
            return Decision(action, memory)
        memory, noise = self.next_noise(memory, key, action.shape)
        noisy = jnp.clip(action + self.action_noise(clock) * noise, -1, 1)
        return Decision(jnp.where(self.warming_up(clock), uniform_from(noise), noisy), memory)

    def actor_loss(self, state: Training, batch: Transition, action: Array) -> Float[Array, ""]:
        """The actor, which gave `action`, climbs the first critic (DDPG's equation 6)."""
        return -self.expected(state.model.critics[:1], batch.obs, action).mean()

    def improve(self, state: Training, batch: Transition, clock: Clock) -> tuple[Training, Array]:
        """One step of the actor and of the targets. Also the actor's loss."""

        def loss(model: DeterministicModel) -> tuple[Array, None]:
            action = self.best_action(model, batch.obs)
            outputs = getattr(model, self.actor_part)(batch.obs.value)
            penalty = self.output_penalty * jnp.mean(outputs**2)
            return self.actor_loss(state._replace(model=model), batch, action) + penalty, None

        improved, policy_loss, _ = self.descend(state, loss, clock, self.actor_part)
        return improved.follow(self.tau), policy_loss
