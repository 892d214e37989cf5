"""DDPG for teams: each agent has a critic of its own reward, which sees the global state.

Discrete actions are drawn by the Gumbel-softmax, whose gradient the actor follows straight through.
"""

from abc import abstractmethod
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from canter.algos.multi.sequences import TeamReplay, priorities_of, weighted_mean
from canter.algos.multi.team import SHARING, as_input, input_size, living_sum, viewed, viewed_steps
from canter.algos.policy.learner import now_and_next
from canter.algos.training import Training
from canter.core.agent import Decision, Phase, Update
from canter.core.experience import Obs, Step, Window
from canter.core.options import NonNegative, Share
from canter.core.schedule import Clock, ScheduledAmount, constant, linear
from canter.core.spec import Spec
from canter.maths.averages import masked_mean
from canter.maths.branches import Branches, legal_by_branch
from canter.maths.distributions import Categorical, correlated_noise, uniform_from
from canter.maths.returns import PerStep
from canter.nets.memory import Memory
from canter.nets.team import ActionCritic, Members

Actions = Float[Array, "*batch agents size"]  # as `as_input` gives them


class Moves(eqx.Module):
    """From an actor's outputs to actions."""

    branches: Branches = eqx.field(static=True)
    size: int = eqx.field(static=True)

    def policy(self, outputs: Array, mask: Any) -> Categorical:
        logits = outputs.reshape(*outputs.shape[:-1], len(self.branches), -1)
        return Categorical.masked(logits, legal_by_branch(self.branches, mask))

    def best(self, outputs: Array, mask: Any) -> Array:
        return self.policy(outputs, mask).best() if self.branches else jnp.tanh(outputs)

    def as_input(self, action: Array, mask: Any) -> Actions:
        read = as_input(self.branches, action)
        return read if self.branches or mask is None else jnp.where(mask, read, 0)

    def differentiable(self, outputs: Array, mask: Any, key: PRNGKeyArray) -> Actions:
        if not self.branches:
            return self.as_input(jnp.tanh(outputs), mask)
        log_probs = self.policy(outputs, mask).log_probs
        noisy = log_probs + jax.random.gumbel(key, log_probs.shape)
        soft = jax.nn.softmax(noisy).reshape(outputs.shape)
        return self.as_input(noisy.argmax(-1), mask) + soft - jax.lax.stop_gradient(soft)


class TeamControlModel(NamedTuple):
    actor: Any
    critic: ActionCritic
    moves: Moves
    gate: Any = None


class Recalled(NamedTuple):
    actor: Memory | None
    critic: Memory | None
    noise: Array | None  # of the step before, if it is correlated
    plan: Any = None  # a member's


class TeamControl(TeamReplay):
    acting_options: ClassVar = ("action_noise",)
    model_options: ClassVar[tuple[str, ...]] = (
        "norm_obs",
        "norm_reward",
        "net_arch",
        "activation_fn",
        "memory",
        *SHARING,
    )

    learning_rate: ScheduledAmount = linear(2e-3, 0.0)
    """Adam's step size, for every network."""
    tau: Share = 0.01
    """How far the target networks move at each of their updates."""
    action_noise: ScheduledAmount = constant(0.1)
    """Deviation of the Gaussian noise added to continuous actions while exploring."""
    output_penalty: NonNegative = 1e-3
    """Weight of the actor's squared outputs, which keeps tanh and softmax from saturating."""

    @abstractmethod
    def new_model(self, spec: Spec, moves: Moves, key: PRNGKeyArray) -> TeamControlModel: ...

    @abstractmethod
    def judged_actions(self, own: Actions, all_taken: Actions, alive: Any) -> Actions:
        """What each agent's critic is shown, when it judges that agent's `own` action."""

    def trunk(self, model: TeamControlModel) -> Members:
        """The part of the actor that reads observations."""
        return model.actor

    def outputs(self, model: TeamControlModel, features: Array, alive: Any, plan: Any) -> Array:
        """The actor's, from its trunk's."""
        return features

    def first_plan(self, model: TeamControlModel) -> Any:
        return None

    def planned(
        self, model: TeamControlModel, features: Array, alive: Any, plan: Any, key: Any
    ) -> Any:
        """What else acting decides, to be stored with the step. `key` is None unless exploring."""
        return plan

    def build(self, spec: Spec, key: PRNGKeyArray) -> TeamControlModel:
        return self.new_model(spec, Moves(spec.branches, input_size(spec)), key)

    def init(self, model: TeamControlModel) -> Training:
        return Training.of(model, ("actor", "critic"))

    def phases(self) -> tuple[Phase, ...]:
        return (self.store_phase(self.update, self.window_length),)

    def begin(self, model: TeamControlModel) -> Recalled:
        trunk = self.trunk(model)
        noise = None if self.correlation is None else jnp.zeros((trunk.size, model.moves.size))
        return Recalled(trunk.blank(), model.critic.blank(), noise, self.first_plan(model))

    def act(
        self,
        model: TeamControlModel,
        memory: Recalled,
        obs: Obs,
        key: PRNGKeyArray,
        clock: Clock,
        *,
        explore: bool,
    ) -> Decision:
        view, (noise_key, plan_key) = viewed(obs).value, jax.random.split(key)
        remembered, features = self.trunk(model).step(memory.actor, view)
        plan = self.planned(model, features, obs.alive, memory.plan, plan_key if explore else None)
        outputs = self.outputs(model, features, obs.alive, plan)
        after = Recalled(remembered, model.critic.step(memory.critic, view)[0], memory.noise, plan)
        stored = memory._replace(noise=None, plan=plan)
        if not explore:
            return Decision(model.moves.best(outputs, obs.mask), after, stored)
        noise = jax.random.normal(noise_key, outputs.shape)
        if memory.noise is not None and self.correlation is not None:
            noise = correlated_noise(noise_key, memory.noise, self.correlation)
            after = after._replace(noise=noise)
        return Decision(self._explored(model.moves, outputs, obs.mask, noise, clock), after, stored)

    def _explored(
        self, moves: Moves, outputs: Array, mask: Any, noise: Array, clock: Clock
    ) -> Array:
        at_random = self.warming_up(clock)
        if moves.branches:
            gumbel = -jnp.log(-jnp.log(jnp.clip((1 + uniform_from(noise)) / 2, 1e-7, 1 - 1e-7)))
            return moves.best(jnp.where(at_random, 0, outputs) + gumbel, mask)
        noisy = jnp.clip(jnp.tanh(outputs) + self.action_noise(clock) * noise, -1, 1)
        return jnp.where(at_random, uniform_from(noise), noisy)

    def value(self, model: TeamControlModel, memory: Recalled, obs: Obs) -> Float[Array, " batch"]:
        unused: Any = jax.random.key(0)
        action = self.act(model, memory, obs, unused, unused, explore=False).action
        features = model.critic.step(memory.critic, viewed(obs).value)[1]
        read = model.moves.as_input(action, obs.mask)
        q = self.q_values(model, features, read, read, obs.alive)
        return living_sum(q, obs.alive)[..., 0] / q.shape[-1]

    def q_values(
        self, model: TeamControlModel, features: Array, own: Actions, taken: Actions, alive: Any
    ) -> PerStep:
        return model.critic(features, alive, self.judged_actions(own, taken, alive))[..., 0]

    def thoughts(self, model: TeamControlModel, steps: Step) -> tuple[Array, Array]:
        """What the actor's trunk makes of the steps, and of their successors."""
        trunk: Any = self.trunk(model)
        return now_and_next(trunk, steps.extras.actor, steps)

    def situations(self, model: TeamControlModel, steps: Step) -> tuple[Array, Array]:
        """The same, of the critic's trunk."""
        trunk: Any = model.critic.trunk
        return now_and_next(trunk, steps.extras.critic, steps)

    def update(self, state: Training, window: Window, key: PRNGKeyArray, clock: Clock) -> Update:
        steps, target, moves = viewed_steps(window.steps), state.target, state.model.moves
        obs, next_obs, plan, rate = (
            steps.obs,
            steps.next_obs,
            steps.extras.plan,
            self.learning_rate(clock),
        )
        next_key, own_key = jax.random.split(key)
        taken = moves.as_input(steps.action, obs.mask)
        outputs = self.outputs(target, self.thoughts(target, steps)[1], next_obs.alive, plan)
        following = moves.differentiable(outputs, next_obs.mask, next_key)
        features = self.situations(target, steps)[1]
        y = self.targets(
            steps, self.q_values(target, features, following, following, next_obs.alive)
        )

        def critic_loss(model: TeamControlModel) -> tuple[Array, Array]:
            q = self.q_values(model, self.situations(model, steps)[0], taken, taken, obs.alive)
            error = jnp.where(jnp.asarray(obs.alive), y - q, 0)
            return weighted_mean(0.5 * error**2, window, obs.alive), error

        def actor_loss(model: TeamControlModel) -> tuple[Array, None]:
            outputs = self.outputs(model, self.thoughts(model, steps)[0], obs.alive, plan)
            own = moves.differentiable(outputs, obs.mask, own_key)
            q = self.q_values(model, self.situations(model, steps)[0], own, taken, obs.alive)
            return masked_mean(self.output_penalty * (outputs**2).mean(-1) - q, obs.alive), None

        state, q_loss, error = state.descend(critic_loss, rate, "critic")
        state, policy_loss, _ = state.descend(actor_loss, rate, "actor")
        metrics = {"loss/q": q_loss, "loss/policy": policy_loss}
        return Update(state.follow(self.tau), metrics, priorities_of(error))
