"""What the policy-gradient families share: a stochastic actor, and descent on minibatches.

A member has three parents, which say where its steps come from (`on_policy.py`, `from_replay.py`),
what a step is worth (`critic.py`, `monte_carlo.py`), and how the policy moves (`surrogate.py`,
`trpo.py`).
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from canter.algos.asymmetric import Asymmetric
from canter.algos.policy.model import Acted, ActorCritic, Distribution, Memories
from canter.core.agent import Algorithm, Decision, Online, Update
from canter.core.experience import Obs, Step
from canter.core.options import Positive, Real, Size
from canter.core.schedule import Clock, ScheduledAmount, constant, linear
from canter.core.spec import Spec
from canter.maths.averages import standardize
from canter.maths.choices import minibatches
from canter.maths.devices import split_over_devices, whole_on_each_device
from canter.nets.adam import Adam, shortened
from canter.nets.memory import Memory
from canter.nets.network import Activation, Network

# A ratio this far out has no useful gradient, and a larger one overflows.
LARGEST_LOG_RATIO = 20.0

PerStep = Float[Array, "time batch"]
Losses = tuple[Float[Array, ""], dict[str, Array]]  # what to descend, and what to log
Loss = Callable[[ActorCritic, "Examples"], Losses]


class PolicyState(NamedTuple):
    model: ActorCritic
    optimizer: Adam
    multiplier: Any = None  # of a constraint, if there is one
    auxiliary: Any = None  # whatever else a member keeps
    cloning: Any = None  # the optimiser of behaviour cloning, if there is any


class Examples(NamedTuple):
    """What the losses are given. A minibatch has the leading axes `(time, sequences)`."""

    obs: Obs
    action: Array
    last: Bool[Array, "time batch"]
    memory: Memories  # as it was before each step
    policy: Distribution  # that the action was drawn from
    log_prob: PerStep
    advantage: PerStep
    value_target: PerStep | None = None
    cost_advantage: PerStep | None = None
    cost_target: PerStep | None = None
    next_obs: Obs | None = None  # only for a loss that needs it
    old_value: PerStep | None = None  # before the epochs, if the critic's moves are clipped
    old_own_value: PerStep | None = None  # the same, of the actor's value
    explained_variance: PerStep | None = None  # by the critic, of the whole rollout's targets


class PolicyLearner(Asymmetric, Online):
    model_options: ClassVar[tuple[str, ...]] = (
        "norm_obs",
        "norm_reward",
        "net_arch",
        "critic_arch",
        "activation_fn",
        "memory",
    )
    learns_late: ClassVar = False  # from steps that an earlier policy took

    n_envs: Size = 8
    n_steps: Size = 128
    """Steps of each copy in a rollout."""
    batch_size: Size | None = 256
    """Steps in a minibatch, or None for all. An epoch leaves out a random remainder, if any."""
    learning_rate: ScheduledAmount = linear(1e-3, 0.0)
    """Adam's step size."""
    critic_learning_rate: ScheduledAmount | None = None
    """Adam's step size for the critics. None is learning_rate."""
    adam_eps: Positive = 1e-5
    """Adam's ε, which is added to the root of the second moment."""
    normalize_advantage: bool = True
    """Standardise the advantages of each minibatch."""
    ent_coef: ScheduledAmount = constant(0.0)
    """Weight of the entropy bonus."""
    max_grad_norm: Positive | None = 0.5
    """Longest gradient allowed, or None for no limit."""
    net_arch: tuple[Size, ...] = (64, 64)
    """Widths of the hidden layers, in the actor and by default in the critics."""
    critic_arch: tuple[Size, ...] | None = None
    """Widths of the critics' hidden layers. None is net_arch."""
    activation_fn: Activation = "tanh"
    """Nonlinearity of the hidden layers."""
    log_std_init: Real = -0.5
    """Logarithm of the first spread of continuous actions, in the unit box."""
    squash_mean: bool = False
    """Pass the mean of continuous actions through tanh, as the other families' actors do."""
    memory: Literal["gru", "lstm"] | None = None
    """A recurrent cell after the hidden layers, as wide as the last of them."""
    sequence_length: Size | None = None
    """Steps that gradients flow back through memory. None is n_steps' first divisor from 32."""

    @classmethod
    def started_from(cls, earlier: Algorithm) -> dict[str, Any]:
        return super().started_from(earlier) | {
            "squash_mean": getattr(earlier, "squash_mean", True)
        }

    @abstractmethod
    def judged(self, model: ActorCritic, steps: Step) -> Examples:
        """The steps, which are in order, with their advantages."""

    @abstractmethod
    def loss(self, model: ActorCritic, batch: Examples, clock: Clock) -> Losses:
        """Of one minibatch."""

    @property
    def extra_outputs(self) -> int:
        """Of the actor, after those of its policy."""
        return 0

    def seen(self, obs: Obs) -> Obs:
        """With what the networks read as its value."""
        return obs

    def new_actor(self, spec: Spec, outputs: int, key: PRNGKeyArray) -> Any:
        return self._network(spec, self.net_arch, outputs, 0.01, key)

    def new_critic(self, spec: Spec, outputs: int, key: PRNGKeyArray) -> Any:
        widths = self.net_arch if self.critic_arch is None else self.critic_arch
        return self._network(spec, widths, outputs, 1.0, key)

    def _network(
        self, spec: Spec, widths: tuple[int, ...], outputs: int, gain: float, key: PRNGKeyArray
    ) -> Network:
        return Network(
            spec.observation_space,
            widths,
            outputs,
            key,
            activation=self.activation_fn,
            memory=self.memory,
            output_gain=gain,
        )

    def critic_outputs(self, spec: Spec) -> int:
        return 0

    def first_multiplier(self) -> Any:
        return None

    @property
    def horizon(self) -> int:
        return self.n_steps

    def build(self, spec: Spec, key: PRNGKeyArray) -> ActorCritic:
        actor_key, critic_key = jax.random.split(key)
        outputs = spec.action_size + len(spec.branches) * max(spec.branches, default=0)
        size = spec.action_size
        log_std = jnp.full(size, self.log_std_init, jnp.float32) if size else None
        actor = self.new_actor(self.for_actor(spec), outputs + self.extra_outputs, actor_key)
        values = self.critic_outputs(spec)
        critic = self.new_critic(spec, values, critic_key) if values else None
        limited = "cost" in self.about.needs
        cost_key = jax.random.fold_in(critic_key, 2**16)
        cost_critic = self.new_critic(spec, 1, cost_key) if limited else None
        return ActorCritic(actor, critic, cost_critic, log_std, spec.branches, self.squash_mean)

    def init(self, model: ActorCritic) -> PolicyState:
        return PolicyState(model, Adam.of(model), self.first_multiplier())

    def begin(self, model: ActorCritic) -> Memories:
        networks = model.actor, model.critic, model.cost_critic
        return Memories(*(None if network is None else network.blank() for network in networks))

    def act(
        self,
        model: ActorCritic,
        memory: Memories,
        obs: Obs,
        key: PRNGKeyArray,
        clock: Clock,
        *,
        explore: bool,
    ) -> Decision:
        def kept(critic: Network | None, memory: Memory | None) -> Memory | None:
            return None if critic is None else critic.step(memory, obs.value)[0]

        obs = self.seen(obs)
        actor_memory, outputs = model.actor.step(memory.actor, obs.value)
        critics = kept(model.critic, memory.critic), kept(model.cost_critic, memory.cost_critic)
        policy = model.policy(outputs, obs.mask)
        action = policy.sample(key) if explore else policy.best()
        extras = Acted(memory, policy) if self.learns_late else memory
        return Decision(action, Memories(actor_memory, *critics), extras)

    def acted(self, model: ActorCritic, steps: Step) -> Examples:
        """What was known when the steps were taken. The advantages are left at zero."""
        obs = steps.obs
        if self.learns_late:
            memory, policy = steps.extras
        else:  # the model has not changed since
            memory = steps.extras
            policy = model.policy(model.actor.step(memory.actor, obs.value)[1], obs.mask)
        log_prob, last = policy.log_prob(steps.action), jnp.asarray(steps.last)
        return Examples(obs, steps.action, last, memory, policy, log_prob, jnp.zeros_like(log_prob))

    def predictions(self, model: ActorCritic, batch: Examples) -> tuple[Array, PerStep | None]:
        """The actor's outputs, and the critic's."""
        critic, memory = model.critic, batch.memory
        value = None if critic is None else unrolled(critic, memory.critic, batch)[..., 0]
        return unrolled(model.actor, memory.actor, batch), value

    def standardized(self, batch: Examples) -> Examples:
        if not self.normalize_advantage:
            return batch
        return batch._replace(advantage=standardize(batch.advantage, batch.obs.alive))

    def sequences_per_batch(self, length: int, sequences: int) -> int:
        if self.batch_size is None:
            return sequences
        return min(max(self.batch_size // length, 1), sequences)

    def limited(self, grads: ActorCritic) -> ActorCritic:
        return shortened(grads, self.max_grad_norm)

    def kl_limit(self, clock: Clock) -> Any:
        """The epochs stop once the KL from the policy that acted passes this, if it is set."""
        return None

    def _rates(self, model: ActorCritic, clock: Clock) -> Any:
        if self.critic_learning_rate is None:
            return self.learning_rate(clock)
        own = jax.tree.broadcast(self.critic_learning_rate(clock), model)
        rates = jax.tree.broadcast(self.learning_rate(clock), model)
        return replace(rates, critic=own.critic, cost_critic=own.cost_critic)

    def descend(self, state: PolicyState, batch: Examples, loss: Loss, clock: Clock) -> Update:
        grads, metrics = jax.grad(loss, has_aux=True)(state.model, batch)
        model, optimizer = state.optimizer.step(
            state.model, self.limited(grads), self._rates(state.model, clock), eps=self.adam_eps
        )
        return Update(state._replace(model=model, optimizer=optimizer), metrics)

    def epochs(
        self,
        count: int,
        state: PolicyState,
        sequences: Examples,
        loss: Loss,
        key: PRNGKeyArray,
        clock: Clock,
        per_batch: int | None = None,
    ) -> Update:
        def descend(carried: tuple[PolicyState, Any], picked: Array) -> tuple[tuple, dict]:
            state, stopped = carried
            batch = jax.tree.map(lambda x: x.at[:, picked].get(mode="promise_in_bounds"), sequences)
            moved, metrics, _ = self.descend(state, split_over_devices(batch, 1), loss, clock)
            if (limit := self.kl_limit(clock)) is not None and "policy/kl" in metrics:
                stopped |= metrics["policy/kl"] > limit
                moved = jax.tree.map(partial(jnp.where, stopped), state, moved)
            return (moved, stopped), metrics

        sequences = whole_on_each_device(sequences)  # a minibatch draws on all of them
        length, rows = sequences.last.shape
        order = minibatches(key, count, rows, per_batch or self.sequences_per_batch(length, rows))
        (state, _), metrics = jax.lax.scan(descend, (state, jnp.array(False)), order)
        if sequences.explained_variance is not None:
            metrics["critic/explained_variance"] = sequences.explained_variance
        return Update(state, jax.tree.map(jnp.mean, metrics))


def first(memory: Memory | None) -> Memory | None:
    return None if memory is None else memory[0]


def unrolled(network: Network, memory: Memory | None, batch: Examples) -> Array:
    return network.unroll(first(memory), batch.obs.value, batch.last)


def now_and_next(network: Network, memory: Memory | None, steps: Step) -> tuple[Array, Array]:
    """A truncated episode's last observation is seen with that episode's memory."""
    features, following = network.features(steps.obs.value), network.features(steps.next_obs.value)
    _, now, after = network.recall(first(memory), features, jnp.asarray(steps.last), following)
    assert after is not None
    return now, after


def present_policy(model: ActorCritic, batch: Examples) -> Distribution:
    return model.policy(unrolled(model.actor, batch.memory.actor, batch), batch.obs.mask)


def log_ratio(policy: Distribution, batch: Examples) -> PerStep:
    """Of each action's probability now to that when it was taken."""
    return jnp.minimum(policy.log_prob(batch.action) - batch.log_prob, LARGEST_LOG_RATIO)
