"""COMA: Foerster et al. 2018, "Counterfactual Multi-Agent Policy Gradients".

A central critic values each of an agent's actions, given what the others did, and learns by TD(λ).
An agent's advantage is over its own policy's mean of those values. A next step's value is that mean
too, with fresh samples for the others. An entropy bonus replaces the paper's floor on
probabilities, and advantages are standardised unless that is turned off.
"""

from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from canter.algos.common.joint import check_joint
from canter.algos.common.team import (
    SHARING,
    TeamOptions,
    about_team,
    action_critic,
    encode_action,
    encoded_action_size,
    team_obs,
    team_steps,
    with_team_reward,
)
from canter.algos.policy_gradient.batch import (
    Loss,
    RolloutBatch,
    current_policy,
    total_loss,
    unroll,
)
from canter.algos.policy_gradient.model import ActorCriticModel, Memories
from canter.algos.policy_gradient.on_policy import OnPolicy
from canter.algos.policy_gradient.teams import Team
from canter.core.algorithm import Fresh, Phase, Update
from canter.core.experience import Obs, Step
from canter.core.options import Share, Size
from canter.core.schedule import Clock, ScheduledAmount, constant, linear
from canter.core.spec import DISCRETE, Spec
from canter.maths.averages import agent_mean, masked_mean
from canter.maths.branches import to_joint
from canter.maths.choices import Values, gather
from canter.maths.returns import PerStep, Trajectory
from canter.nets.adam import Adam
from canter.nets.multi_agent.team import ActionCritic, others_actions
from canter.nets.network import Activation, unroll_with_successors


class COMAState(NamedTuple):
    model: ActorCriticModel
    optimizer: Adam  # of the actors
    target_critic: ActionCritic
    critic_optimizer: Adam


def counterfactual_baseline(probabilities: Values, q: Values) -> Float[Array, "*batch agents"]:
    """Return the second term of equation 4."""
    return (probabilities * q).sum(-1)


def q_given_others(model: Any, critic: Any, features: Array, action: Array, alive: Any) -> Values:
    return critic(features, alive, others_actions(encode_action(model.branches, action), alive))


class COMA(TeamOptions, OnPolicy):
    about: ClassVar = about_team("coma", "Foerster et al. 2018", DISCRETE)
    model_options: ClassVar = (*OnPolicy.model_options, *SHARING)
    chooses_by: ClassVar = "joint"
    # A central critic sees more through the environment's state().
    critic_only: ClassVar = ()  # type: ignore[misc]

    n_envs: Size = 8
    n_steps: Size = 32
    batch_size: Size | None = 256
    activation_fn: Activation = "relu"
    ent_coef: ScheduledAmount = constant(0.01)
    learning_rate: ScheduledAmount = linear(2e-3, 0.0)
    n_epochs: Size = 4
    """Passes of the critic over each rollout. The actors make one."""
    td_lambda: Share = 0.8
    """The λ of the critic's TD(λ): from one-step targets (0) to Monte Carlo returns (1)."""
    tau: Share = 0.5
    """Rate of the target critic's Polyak update, after each rollout."""

    @property
    def team(self) -> Team:
        return Team(self)

    def update_critic(
        self, state: COMAState, rollout: Step, key: PRNGKeyArray, clock: Clock
    ) -> Update:
        steps = team_steps(with_team_reward(rollout))
        y = self.td_targets(state, steps, jax.random.fold_in(key, 1))
        batch = self.to_sequences(self.rollout_batch(state.model, steps)._replace(value_target=y))
        state, metrics, _ = self.run_epochs(
            state,
            batch,
            self.critic_loss,
            key,
            clock,
            epochs=self.n_epochs,
            optimizer="critic_optimizer",
        )
        target = optax.incremental_update(state.model.critic, state.target_critic, self.tau)
        return Update(state._replace(target_critic=target), metrics)

    def td_targets(self, state: COMAState, steps: Step, key: PRNGKeyArray) -> PerStep:
        model, target, memory, alive = (
            state.model,
            state.target_critic,
            steps.extras,
            steps.next_obs.alive,
        )
        _, next_outputs = unroll_with_successors(model.actor, memory.actor, steps)
        _, next_features = unroll_with_successors(target.trunk, memory.critic, steps)
        policy = model.policy(next_outputs, steps.next_obs.mask)
        q = q_given_others(model, target, next_features, policy.sample(key), alive)
        next_value = agent_mean(
            counterfactual_baseline(model.joint_probabilities(policy), q), alive
        )
        trajectory = Trajectory.of(steps._replace(last=steps.last[..., None]), self.gamma)
        return trajectory.lambda_returns(next_value, self.td_lambda)

    def q_values(self, model: Any, batch: RolloutBatch) -> tuple[Values, PerStep]:
        """Return the values of all an agent's actions, and of the one that it took."""
        features = unroll(model.critic.trunk, batch.memory.critic, batch)
        q = q_given_others(model, model.critic, features, batch.action, batch.obs.alive)
        return q, gather(q, to_joint(model.branches, batch.action))

    def critic_loss(self, model: ActorCriticModel, batch: RolloutBatch) -> Loss:
        td_errors = self.q_values(model, batch)[1] - jnp.asarray(batch.value_target)
        loss = masked_mean(td_errors**2, batch.obs.alive)
        return loss, {"loss/value": loss}

    def update(self, state: COMAState, rollout: Step, key: PRNGKeyArray, clock: Clock) -> Update:
        batch = self.to_sequences(self.compute_advantages(state.model, rollout))
        return self.run_epochs(state, batch, partial(self.loss, clock=clock), key, clock, epochs=1)

    def compute_advantages(self, model: ActorCriticModel, steps: Step) -> RolloutBatch:
        """This is equation 4."""
        batch = self.rollout_batch(model, team_steps(steps))
        q, q_taken = self.q_values(model, batch)
        baseline = counterfactual_baseline(model.joint_probabilities(batch.old_policy), q)
        return batch._replace(advantage=q_taken - baseline)

    def loss(self, model: ActorCriticModel, batch: RolloutBatch, clock: Clock) -> Loss:
        policy = current_policy(model, batch)
        per_step = {
            "loss/policy": -self.normalized_advantage(batch) * policy.log_prob(batch.action),
            "policy/entropy": policy.entropy(),
        }
        return total_loss(per_step, batch, self.ent_coef(clock))

    def phases(self) -> tuple[Phase, ...]:
        steps = self.minibatches_per_epoch()
        critic = Phase("value", self.update_critic, Fresh(), gradient_steps=self.n_epochs * steps)
        return critic, Phase("learn", self.update, Fresh(), gradient_steps=steps)

    def new_critic(self, spec: Spec, key: PRNGKeyArray) -> ActionCritic:
        inputs = spec.agent_axis[0] * encoded_action_size(spec)
        return action_critic(self, spec, inputs, spec.n_joint, key, self.critic_arch)

    def init(self, model: Any) -> COMAState:
        return COMAState(model, Adam.of(model), model.critic, Adam.of(model))

    def value(self, model: Any, memory: Memories, obs: Obs) -> Float[Array, " batch"]:
        inputs = team_obs(obs).value
        policy = model.policy(model.actor.step(memory.actor, inputs)[1], obs.mask)
        features = model.critic.step(memory.critic, inputs)[1]
        q = q_given_others(model, model.critic, features, policy.greedy_action(), obs.alive)
        values = counterfactual_baseline(model.joint_probabilities(policy), q)
        return agent_mean(values, obs.alive)[..., 0]

    def check(self, spec: Spec) -> None:
        check_joint(self.about.name, spec)
