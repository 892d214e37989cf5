"""The learner of the control family: an actor, and critics Q(s, a) that learn from stored steps.

A member gives its actor and its update. Its model has `critics`, and `cost_critics`, which is empty
unless the member keeps a cost limit.
"""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from canter.algos.from_store import FromStore
from canter.algos.training import Training
from canter.core.agent import Phase, Update
from canter.core.experience import Obs, Window
from canter.core.options import Positive, Share, Size
from canter.core.schedule import Clock, ScheduledAmount, linear
from canter.core.spec import Spec
from canter.maths.distributions import correlated_noise
from canter.maths.returns import Transition
from canter.maths.tracing import shapes_of
from canter.nets.network import Network

CRITIC_PARTS = "critics", "cost_critics", "state_value"

Critics = tuple[Network, ...]
Metrics = dict[str, Float[Array, ""]]
Noise = Float[Array, "*batch action_size"] | None  # of the step before, if it is correlated
PerAction = Float[Array, "*samples batch"]


def q_values(critics: Critics, obs: Obs, action: Array) -> Float[Array, "critics *samples batch"]:
    return jnp.stack([critic(obs.value, action)[..., 0] for critic in critics])


def q_cost(model: Any, obs: Obs, action: Array) -> PerAction:
    """A policy seeks out the errors that make it look cheap, so the larger estimate counts."""
    return q_values(model.cost_critics, obs, action).max(0)


def regression(q: Array, y: Array, weight: Array) -> Float[Array, ""]:
    """Half the squared error, summed over the critics."""
    return (weight * 0.5 * (q - y) ** 2).sum(0).mean()


def delayed(
    state: Training, delay: int, step: Callable[[], tuple[Training, Any]]
) -> tuple[Training, Any]:
    """Take `step` once for every `delay` steps of the critics.

    Metrics are logged as means over all steps, so those that it gives count `delay` times.
    """
    nothing = jax.tree.map(jnp.zeros_like, shapes_of(step)[1])
    due = state.optimizers["critics"].steps % delay == 0
    state, metrics = jax.lax.cond(due, step, lambda: (state, nothing))
    return state, jax.tree.map(lambda value: delay * value, metrics)


class ControlLearner(FromStore):
    model_options: ClassVar[tuple[str, ...]] = (
        "norm_obs",
        "norm_reward",
        "net_arch",
        "activation_fn",
        "critic_arch",
        "layer_norm",
    )
    with_targets: ClassVar[tuple[str, ...]] = ("critics", "cost_critics")
    n_cost_critics: ClassVar[int] = 0
    momentum: ClassVar[float] = 0.9  # Adam's β₁

    learning_rate: ScheduledAmount = linear(2e-3, 1e-4)
    """Adam's step size, for every network that has none of its own."""
    critic_learning_rate: ScheduledAmount | None = None
    """Adam's step size for the critics. None is learning_rate."""
    adam_eps: Positive = 1e-8
    """Adam's ε, which is added to the root of the second moment."""
    critic_arch: tuple[Size, ...] | None = None
    """Widths of the critics' hidden layers. None is net_arch."""
    layer_norm: bool = False
    """Normalise each hidden layer of the critics, which keeps values from running away."""
    tau: Share = 0.02
    """How far the target networks move at each of their updates."""
    return_steps: Size = 1
    """Rewards summed before bootstrapping (n-step returns)."""

    @abstractmethod
    def best_action(self, model: Any, obs: Obs) -> Float[Array, "batch action_size"]: ...

    @abstractmethod
    def update(
        self, state: Training, window: Window, key: PRNGKeyArray, clock: Clock
    ) -> Update: ...

    def first_multiplier(self) -> Any:
        return None

    def cost_phases(self) -> tuple[Phase, ...]:
        return ()

    def phases(self) -> tuple[Phase, ...]:
        return *self.cost_phases(), self.store_phase(self.update, self.return_steps)

    def critic_outputs(self, spec: Spec) -> int:
        return 1

    def critic_networks(self, spec: Spec) -> Callable[..., Network]:
        return partial(self.networks(spec, self.critic_arch), layer_norm=self.layer_norm)

    def new_critics(self, spec: Spec, keys: Any) -> Critics:
        network, outputs = self.critic_networks(spec), self.critic_outputs(spec)
        return tuple(network(outputs, key, spec.action_size) for key in keys)

    def new_cost_critics(self, spec: Spec, key: PRNGKeyArray) -> Critics:
        keys = (jax.random.fold_in(key, 2**16 + index) for index in range(self.n_cost_critics))
        return self.new_critics(spec, keys)

    def init(self, model: Any) -> Training:
        return Training.of(model, self.with_targets, self.first_multiplier())

    def expected(
        self, critics: Critics, obs: Obs, action: Array
    ) -> Float[Array, " critics *batch"]:
        """The returns that the critics expect."""
        return q_values(critics, obs, action)

    def taken(self, model: Any, batch: Transition) -> Float[Array, "critics batch"]:
        """The same, of the batch's own actions."""
        return self.expected(model.critics, batch.obs, batch.action)

    def value(self, model: Any, memory: Noise, obs: Obs) -> Float[Array, " batch"]:
        return self.expected(model.critics, obs, self.best_action(model, obs)).min(0)

    def cost_value(self, model: Any, memory: Noise, obs: Obs) -> Float[Array, " batch"]:
        if not model.cost_critics:
            return super().cost_value(model, memory, obs)
        return q_cost(model, obs, self.best_action(model, obs))

    def next_noise(
        self, memory: Noise, key: PRNGKeyArray, shape: tuple[int, ...]
    ) -> tuple[Noise, Array]:
        """What to remember, and standard normal noise to explore with."""
        if memory is None or self.correlation is None:
            return memory, jax.random.normal(key, shape)
        noise = correlated_noise(key, memory, self.correlation)
        return noise, noise

    def descend(
        self, state: Training, loss: Callable[[Any], tuple[Array, Any]], clock: Clock, *parts: str
    ) -> tuple[Training, Float[Array, ""], Any]:
        rate = (parts[0] in CRITIC_PARTS and self.critic_learning_rate) or self.learning_rate
        return state.descend(loss, rate(clock), *parts, momentum=self.momentum, eps=self.adam_eps)

    def fit_critics(
        self,
        state: Training,
        batch: Transition,
        next_value: Float[Array, " batch"],
        next_action: Array | None,
        clock: Clock,
        penalty: Callable[[Critics, Array], tuple[Any, Metrics]] = lambda critics, q: (0.0, {}),
    ) -> Update:
        """Regress the critics on r + γ `next_value`, and any cost critics on c + γ Q̄c(s′, a′).

        `penalty` gets the critics, and their values of the batch's own actions.
        """
        y = batch.reward + batch.discount * next_value

        def critic_loss(model: Any) -> tuple[Array, tuple[Array, Metrics]]:
            q = self.taken(model, batch)
            loss, (extra, metrics) = regression(q, y, batch.weight), penalty(model.critics, q)
            return loss + extra, (jnp.abs(q - y).mean(0), {"loss/q": loss} | metrics)

        state, _, (priorities, metrics) = self.descend(state, critic_loss, clock, "critics")
        if state.model.cost_critics:
            assert next_action is not None
            next_cost = q_cost(state.target, batch.next_obs, next_action)
            y_cost = batch.cost + batch.discount * next_cost

            def cost_loss(model: Any) -> tuple[Array, None]:
                q = q_values(model.cost_critics, batch.obs, batch.action)
                return regression(q, y_cost, batch.weight), None

            state, metrics["loss/cost_q"], _ = self.descend(state, cost_loss, clock, "cost_critics")
        return Update(state, metrics, priorities)
