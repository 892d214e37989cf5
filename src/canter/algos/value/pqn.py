"""PQN: Gallici et al. 2024, "Simplifying Deep Temporal Difference Learning".

It is Q(λ) on the rollouts of many environments. Layer normalisation keeps it stable without replay
or a target network. Adam stands in for the paper's RAdam.
"""

from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from canter.algos.common.joint import check_joint
from canter.algos.value.dqn import QModel
from canter.core.algorithm import About, Decision, Fresh, Online, Phase, Update
from canter.core.experience import Obs, Step
from canter.core.options import Positive, Share, Size
from canter.core.schedule import Clock, ScheduledAmount, ScheduledShare, linear
from canter.core.spec import DISCRETE, Spec
from canter.jaxutil.sharding import split_over_devices, whole_on_each_device
from canter.maths.averages import masked_mean
from canter.maths.branches import from_joint, legal_joint, to_joint
from canter.maths.choices import epsilon_greedy, gather, greedy, minibatches, new_draws
from canter.maths.returns import Trajectory
from canter.nets.adam import Adam
from canter.nets.network import Activation, Network


class PQNState(NamedTuple):
    model: QModel
    optimizer: Adam


class PQN(Online):
    about: ClassVar = About("pqn", "value", "Gallici et al. 2024", DISCRETE)
    acting_options: ClassVar = ("epsilon",)
    model_options: ClassVar = ("norm_obs", "norm_reward", "net_arch", "activation_fn")

    n_envs: Size = 16
    n_steps: Size = 32
    """Steps of each environment in a rollout."""
    batch_size: Size = 128
    """Steps in a minibatch. Each epoch leaves out a random remainder, if there is one."""
    n_epochs: Size = 4
    """Passes over each rollout."""
    q_lambda: Share = 0.65
    """The λ of Q(λ): from one-step targets (0) to Monte Carlo returns (1)."""
    learning_rate: ScheduledAmount = linear(1e-3, 0.0)
    """Adam's learning rate."""
    adam_eps: Positive = 1e-8
    """Adam's ε, which is added to the root of the second moment."""
    epsilon: ScheduledShare = linear(1.0, 0.02, fraction=0.2)
    """The probability of a random legal action while exploring."""
    max_grad_norm: Positive | None = 10.0
    """The global norm that gradients are clipped to, or None for no clipping."""
    net_arch: tuple[Size, ...] = (64, 64)
    """Widths of the hidden layers, each of which is normalised."""
    activation_fn: Activation = "relu"
    """Activation function of the hidden layers."""

    @property
    def horizon(self) -> int:
        return self.n_steps

    @property
    def _rows_per_batch(self) -> int:
        return min(self.batch_size, self.steps_per_iteration)

    def check(self, spec: Spec) -> None:
        check_joint(self.about.name, spec)

    def build(self, spec: Spec, key: PRNGKeyArray) -> QModel:
        sizes = spec.observation_space, self.net_arch, spec.n_joint
        network = Network(*sizes, key, activation=self.activation_fn, layer_norm=True)
        return QModel(network, spec.branches)

    def init(self, model: QModel) -> PQNState:
        return PQNState(model, Adam.of(model))

    def act(
        self,
        model: QModel,
        memory: None,
        obs: Obs,
        key: PRNGKeyArray,
        clock: Clock,
        *,
        explore: bool,
    ) -> Decision:
        q, legal = model.q(obs.value), legal_joint(model.branches, obs.mask)
        if not explore:
            return Decision(from_joint(model.branches, greedy(q, legal)))
        choice = epsilon_greedy(new_draws(key, q), q, self.epsilon(clock), legal)
        return Decision(from_joint(model.branches, choice))

    def value(self, model: QModel, memory: None, obs: Obs) -> Float[Array, "*batch"]:
        q = model.q(obs.value)
        return gather(q, greedy(q, legal_joint(model.branches, obs.mask)))

    def phases(self) -> tuple[Phase, ...]:
        steps = self.n_epochs * (self.steps_per_iteration // self._rows_per_batch)
        return (Phase("learn", self.update, Fresh(), gradient_steps=steps),)

    def update(self, state: PQNState, rollout: Step, key: PRNGKeyArray, clock: Clock) -> Update:
        next_value = self.value(state.model, None, rollout.next_obs)
        targets = Trajectory.of(rollout, self.gamma).lambda_returns(next_value, self.q_lambda)
        action = to_joint(state.model.branches, rollout.action)
        rows = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), (rollout.obs, action, targets))
        rows = whole_on_each_device(rows)  # a minibatch draws on all of them

        def loss(model: QModel, obs: Obs, action: Array, target: Array) -> Array:
            return masked_mean(0.5 * (gather(model.q(obs.value), action) - target) ** 2, obs.alive)

        def gradient_step(state: PQNState, picked: Array) -> tuple[PQNState, Array]:
            batch = jax.tree.map(lambda x: x.at[picked].get(mode="promise_in_bounds"), rows)
            value, grads = jax.value_and_grad(loss)(state.model, *split_over_devices(batch, 0))
            rate = self.learning_rate(clock)
            stepped = state.optimizer.step(
                state.model, grads, rate, self.max_grad_norm, self.adam_eps
            )
            return PQNState(*stepped), value

        order = minibatches(key, self.n_epochs, self.steps_per_iteration, self._rows_per_batch)
        state, losses = jax.lax.scan(gradient_step, state, order)
        return Update(state, {"loss/q": jnp.mean(losses)})
