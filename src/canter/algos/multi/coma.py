"""COMA: Foerster et al. 2018, "Counterfactual Multi-Agent Policy Gradients".

A central critic values each of an agent's actions, given what the others did, and learns by TD(λ).
An agent's advantage is over its own policy's mean of those values. A next step's value is that mean
too, with fresh draws for the others. An entropy bonus replaces the paper's floor on probabilities,
and advantages are standardised unless that is turned off.
"""

from functools import partial
from typing import Any, ClassVar, Literal, NamedTuple, final

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from canter.algos.joint import check_joint
from canter.algos.multi.policy import TeamActors
from canter.algos.multi.team import (
    about_team,
    as_input,
    input_size,
    living_mean,
    together,
    viewed,
    viewed_steps,
)
from canter.algos.policy.learner import (
    Examples,
    Losses,
    PerStep,
    PolicyState,
    now_and_next,
    unrolled,
)
from canter.algos.policy.model import ActorCritic, Memories
from canter.algos.policy.on_policy import OnPolicy
from canter.algos.policy.surrogate import PolicyGradient, ScoreFunction
from canter.core.agent import Fresh, Phase, Update
from canter.core.experience import Obs, Step
from canter.core.options import Share, Size
from canter.core.schedule import Clock, ScheduledAmount, linear
from canter.core.spec import DISCRETE, Spec
from canter.maths.averages import masked_mean
from canter.maths.branches import joint_sums, to_joint
from canter.maths.choices import chosen
from canter.maths.returns import Trajectory
from canter.nets.adam import Adam
from canter.nets.team import of_the_others

Values = Float[Array, "*batch agents actions"]


def counterfactual_baseline(chances: Values, q: Values) -> Float[Array, "*batch agents"]:
    """The second term of equation 4."""
    return (chances * q).sum(-1)


def q_values(model: Any, critic: Any, features: Array, action: Array, alive: Any) -> Values:
    return critic(features, alive, of_the_others(as_input(model.branches, action), alive))


def expected(model: ActorCritic, policy: Any, q: Values) -> Float[Array, "*batch agents"]:
    return counterfactual_baseline(jnp.exp(joint_sums(model.branches, policy.log_probs)), q)


class Critic(NamedTuple):
    target: Any
    optimizer: Adam


@final
class COMA(ScoreFunction, TeamActors, OnPolicy, PolicyGradient):
    about: ClassVar = about_team("coma", "Foerster et al. 2018", DISCRETE)
    chooses_by: ClassVar[Literal["joint"]] = "joint"

    norm_reward: bool = True
    n_steps: Size = 32
    learning_rate: ScheduledAmount = linear(2e-3, 0.0)
    n_epochs: Size = 4
    """Passes of the critic over each rollout. The actors make one."""
    td_lambda: Share = 0.8
    """From one-step targets for the critic (0) to whole returns (1)."""
    tau: Share = 0.5
    """How far the target critic moves after each rollout."""

    def check(self, spec: Spec) -> None:
        super().check(spec)
        check_joint(self.about.name, spec)

    def critic_outputs(self, spec: Spec) -> int:
        return spec.n_joint

    def new_critic(self, spec: Spec, outputs: int, key: PRNGKeyArray) -> Any:
        return self.action_critic(
            spec, spec.agent_axis[0] * input_size(spec), outputs, key, self.memory, self.critic_arch
        )

    def init(self, model: ActorCritic) -> PolicyState:
        return super().init(model)._replace(auxiliary=Critic(model.critic, Adam.of(model)))

    def value(self, model: Any, memory: Memories, obs: Obs) -> Float[Array, " batch"]:
        view = viewed(obs).value
        policy = model.policy(model.actor.step(memory.actor, view)[1], obs.mask)
        features = model.critic.step(memory.critic, view)[1]
        q = q_values(model, model.critic, features, policy.best(), obs.alive)
        return living_mean(expected(model, policy, q), obs.alive)[..., 0]

    def returns(self, model: Any, target: Any, steps: Step, key: PRNGKeyArray) -> PerStep:
        memory, alive = steps.extras, steps.next_obs.alive
        policy = model.policy(
            now_and_next(model.actor, memory.actor, steps)[1], steps.next_obs.mask
        )
        features = now_and_next(target.trunk, memory.critic, steps)[1]
        q = q_values(model, target, features, policy.sample(key), alive)
        next_value = living_mean(expected(model, policy, q), alive)
        path = Trajectory.of(steps._replace(last=steps.last[..., None]), self.gamma)
        return path.lambda_returns(next_value, self.td_lambda)

    def of_the_actions(self, model: Any, batch: Examples) -> tuple[Values, PerStep]:
        """The values of all an agent's actions, and of the one that it took."""
        features = unrolled(model.critic.trunk, batch.memory.critic, batch)
        q = q_values(model, model.critic, features, batch.action, batch.obs.alive)
        return q, chosen(q, to_joint(model.branches, batch.action))

    def critic_loss(self, model: ActorCritic, batch: Examples) -> Losses:
        errors = self.of_the_actions(model, batch)[1] - jnp.asarray(batch.value_target)
        loss = masked_mean(errors**2, batch.obs.alive)
        return loss, {"loss/value": loss}

    def judged(self, model: ActorCritic, steps: Step) -> Examples:
        batch = self.acted(model, viewed_steps(steps))
        q, taken = self.of_the_actions(model, batch)
        return batch._replace(advantage=taken - expected(model, batch.policy, q))

    def phases(self) -> tuple[Phase, ...]:
        passes = self.minibatches_in(1)
        critic = Phase("value", self.fit_critic, Fresh(), gradient_steps=self.n_epochs * passes)
        return critic, Phase("learn", self.update, Fresh(), gradient_steps=passes)

    def fit_critic(
        self, state: PolicyState, rollout: Step, key: PRNGKeyArray, clock: Clock
    ) -> Update:
        steps, (target, optimizer) = viewed_steps(together(rollout)), state.auxiliary
        y = self.returns(state.model, target, steps, jax.random.fold_in(key, 1))
        sequences = self.in_sequences(self.acted(state.model, steps)._replace(value_target=y))
        own = PolicyState(state.model, optimizer)
        own, metrics, _ = self.epochs(self.n_epochs, own, sequences, self.critic_loss, key, clock)
        target = optax.incremental_update(own.model.critic, target, self.tau)
        return Update(
            state._replace(model=own.model, auxiliary=Critic(target, own.optimizer)), metrics
        )

    def update(self, state: PolicyState, rollout: Step, key: PRNGKeyArray, clock: Clock) -> Update:
        loss = partial(self.loss, clock=clock)
        return self.epochs(1, state, self.examples(state, rollout), loss, key, clock)
