"""The base of the policy gradients: a stochastic actor, critics of states, and minibatch steps.

An algorithm gives its loss and its update. It may also hold a `team` and a `constraint`.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from canter.algos.common.asymmetric import AsymmetricOptions
from canter.algos.common.constraints import Constraint
from canter.algos.common.networks import MemoryOptions, NetworkOptions
from canter.algos.policy_gradient.batch import Loss, RolloutBatch
from canter.algos.policy_gradient.model import ActorCriticModel, Behaviour, Memories
from canter.algos.policy_gradient.teams import SingleAgent
from canter.core.algorithm import Algorithm, Decision, Metrics, Online, Update
from canter.core.experience import Obs, Step
from canter.core.options import Positive, Real, Size
from canter.core.schedule import Clock, ScheduledAmount, constant, linear
from canter.core.spec import Spec
from canter.jaxutil.sharding import split_over_devices, whole_on_each_device
from canter.maths.averages import explained_variance, standardize
from canter.maths.choices import minibatches
from canter.maths.returns import PerStep
from canter.nets.adam import Adam, clip_by_global_norm
from canter.nets.network import Activation, Network, unroll_with_successors
from canter.nets.sequence.memory import Memory

# From the steps, their values and those of their successors, to advantages and value targets.
AdvantageEstimator = Callable[[Step, PerStep, PerStep], tuple[PerStep, PerStep]]
LossFunction = Callable[[Any, RolloutBatch], Loss]


class PolicyState(NamedTuple):
    model: ActorCriticModel
    optimizer: Adam
    multiplier: Any = None  # the Lagrange multiplier of a constraint, if there is one
    cloning: Adam | None = None  # the optimiser of behaviour cloning, if there is any


class PolicyGradient(AsymmetricOptions, MemoryOptions, NetworkOptions, Online):
    model_options: ClassVar[tuple[str, ...]] = (
        *("norm_obs", "norm_reward", "net_arch", "critic_arch", "activation_fn", "memory"),
    )
    # Whether acting stores its distribution, for learning after the policy has changed.
    stores_policy: ClassVar[bool] = False

    n_envs: Size = 8
    n_steps: Size = 128
    """Steps of each environment in a rollout."""
    batch_size: Size | None = 256
    """Steps in a minibatch, or None for all. An epoch leaves out a random remainder, if any."""
    learning_rate: ScheduledAmount = linear(1e-3, 0.0)
    """Adam's learning rate."""
    critic_learning_rate: ScheduledAmount | None = None
    """Adam's learning rate for the critics. None is learning_rate."""
    adam_eps: Positive = 1e-5
    """Adam's ε, which is added to the root of the second moment."""
    normalize_advantage: bool = True
    """Standardise the advantages of each minibatch."""
    ent_coef: ScheduledAmount = constant(0.0)
    """Weight of the entropy bonus."""
    max_grad_norm: Positive | None = 0.5
    """The global norm that gradients are clipped to, or None for no clipping."""
    net_arch: tuple[Size, ...] = (64, 64)
    """Widths of the hidden layers, in the actor and by default in the critics."""
    critic_arch: tuple[Size, ...] | None = None
    """Widths of the critics' hidden layers. None is net_arch."""
    activation_fn: Activation = "tanh"
    log_std_init: Real = -0.5
    """The initial log standard deviation of continuous actions, in the unit box."""
    squash_mean: bool = False
    """Pass the mean of continuous actions through tanh, as the other families' actors do."""
    sequence_length: Size | None = None
    """Steps of backpropagation through time. None is n_steps' first divisor from 32."""

    @property
    def team(self) -> SingleAgent:
        return SingleAgent(self)

    @property
    def constraint(self) -> Constraint:
        return Constraint()

    @property
    def horizon(self) -> int:
        return self.n_steps

    @property
    def actor_has_value_head(self) -> bool:
        """Say whether the actor has one more output, after those of its policy."""
        return False

    def new_critic(self, spec: Spec, key: PRNGKeyArray) -> Any:
        return self.team.critic(spec, 1, key)

    def build(self, spec: Spec, key: PRNGKeyArray) -> Any:
        (actor_key, critic_key), team = jax.random.split(key), self.team
        outputs = spec.action_size + len(spec.branches) * max(spec.branches, default=0)
        cost_key = jax.random.fold_in(critic_key, 2**16)
        log_std = jnp.full(team.log_std_shape(spec), self.log_std_init, jnp.float32)
        return ActorCriticModel(
            actor=team.actor(spec, outputs + self.actor_has_value_head, actor_key),
            critic=self.new_critic(spec, critic_key),
            cost_critic=team.critic(spec, 1, cost_key) if self.constraint.n_cost_critics else None,
            log_std=log_std if spec.action_size else None,
            value_scale=None,
            branches=spec.branches,
            squash_mean=self.squash_mean,
        )

    def init(self, model: Any) -> Any:
        return PolicyState(model, Adam.of(model), self.constraint.initial_multiplier())

    def begin(self, model: ActorCriticModel) -> Memories:
        networks = model.actor, model.critic, model.cost_critic
        return Memories(*(None if net is None else net.initial_state() for net in networks))

    def act(
        self, model: Any, memory: Any, obs: Obs, key: PRNGKeyArray, clock: Clock, *, explore: bool
    ) -> Decision:
        def advance(critic: Network | None, memory: Memory | None) -> Memory | None:
            return None if critic is None else critic.step(memory, obs.value)[0]

        obs = self.team.network_obs(obs)
        actor_memory, outputs = model.actor.step(memory.actor, obs.value)
        next_memory = Memories(
            actor_memory,
            advance(model.critic, memory.critic),
            advance(model.cost_critic, memory.cost_critic),
        )
        policy = model.policy(outputs, obs.mask)
        action = policy.sample(key) if explore else policy.greedy_action()
        return Decision(
            action, next_memory, Behaviour(memory, policy) if self.stores_policy else memory
        )

    def value(self, model: Any, memory: Memories, obs: Obs) -> Float[Array, " batch"]:
        values = model.critic.step(memory.critic, self.team.network_obs(obs).value)[1][..., 0]
        return self.team.reported_value(model.denormalize(values), obs.alive)

    def cost_value(self, model: Any, memory: Memories, obs: Obs) -> Float[Array, " batch"]:
        if model.cost_critic is None:
            return super().cost_value(model, memory, obs)
        _, values = model.cost_critic.step(memory.cost_critic, self.team.network_obs(obs).value)
        return self.team.reported_value(values[..., 0], obs.alive)

    def rollout_batch(self, model: ActorCriticModel, steps: Step) -> RolloutBatch:
        """Gather what was known when the steps were taken. The advantages are left at zero."""
        obs = steps.obs
        if self.stores_policy:
            memory, policy = steps.extras
        else:  # the model has not changed since
            memory = steps.extras
            policy = model.policy(model.actor.step(memory.actor, obs.value)[1], obs.mask)
        log_prob, last = policy.log_prob(steps.action), jnp.asarray(steps.last)
        return RolloutBatch(
            obs, steps.action, last, memory, policy, log_prob, jnp.zeros_like(log_prob)
        )

    def batch_with_advantages(
        self, model: ActorCriticModel, steps: Step, estimator: AdvantageEstimator
    ) -> RolloutBatch:
        """Apply the estimator to the rewards, and to the costs if there is a cost critic."""
        steps = self.team.learning_steps(steps)
        batch = self.rollout_batch(model, steps)

        def estimate(signal: PerStep, values: Iterable[Array]) -> list[PerStep]:
            baselines = map(self.team.baseline, values, (steps.obs.alive, steps.next_obs.alive))
            estimates = estimator(steps._replace(reward=signal), *baselines)
            return [jnp.broadcast_to(x, batch.advantage.shape) for x in estimates]

        values = unroll_with_successors(model.critic, batch.memory.critic, steps)
        advantage, target = estimate(steps.reward, (model.denormalize(x[..., 0]) for x in values))
        explained = jnp.full_like(target, explained_variance(target, advantage, batch.obs.alive))
        batch = batch._replace(
            advantage=advantage, value_target=target, explained_variance=explained
        )
        if model.cost_critic is None:
            return batch
        values = unroll_with_successors(model.cost_critic, batch.memory.cost_critic, steps)
        advantage, target = estimate(steps.cost, (x[..., 0] for x in values))
        return batch._replace(cost_advantage=advantage, cost_target=target)

    def normalized_advantage(self, batch: RolloutBatch) -> PerStep:
        if not self.normalize_advantage:
            return batch.advantage
        return standardize(batch.advantage, batch.obs.alive)

    def sequences_per_minibatch(self, length: int, sequences: int) -> int:
        if self.batch_size is None:
            return sequences
        return min(max(self.batch_size // length, 1), sequences)

    def clip_gradients(self, grads: ActorCriticModel) -> ActorCriticModel:
        return clip_by_global_norm(grads, self.max_grad_norm)

    def gradient_step(
        self,
        state: Any,
        batch: RolloutBatch,
        loss: LossFunction,
        clock: Clock,
        optimizer: str = "optimizer",
    ) -> Update:
        """Take one Adam step on `loss`, with the optimiser that the state holds under that name."""
        rates: Any = self.learning_rate(clock)
        if self.critic_learning_rate is not None:
            own = jax.tree.broadcast(self.critic_learning_rate(clock), state.model)
            rates = jax.tree.broadcast(rates, state.model)
            rates = replace(rates, critic=own.critic, cost_critic=own.cost_critic)
        grads, metrics = jax.grad(loss, has_aux=True)(state.model, batch)
        model, adam = getattr(state, optimizer).step(
            state.model, self.clip_gradients(grads), rates, eps=self.adam_eps
        )
        return Update(state._replace(model=model, **{optimizer: adam}), metrics)

    def run_epochs(
        self,
        state: Any,
        batch: RolloutBatch,
        loss: LossFunction,
        key: PRNGKeyArray,
        clock: Clock,
        *,
        epochs: int,
        max_kl: Any = None,
        optimizer: str = "optimizer",
        minibatch_size: int | None = None,
    ) -> Update:
        """Take a gradient step on each minibatch of shuffled sequences, until any `max_kl`."""

        def minibatch_step(carry: tuple[Any, Array], rows: Array) -> tuple[tuple, Metrics]:
            state, stopped = carry
            minibatch = jax.tree.map(lambda x: x.at[:, rows].get(mode="promise_in_bounds"), batch)
            minibatch = split_over_devices(minibatch, 1)
            stepped, metrics, _ = self.gradient_step(state, minibatch, loss, clock, optimizer)
            if max_kl is not None:
                stopped |= metrics["policy/kl"] > max_kl
                stepped = jax.tree.map(partial(jnp.where, stopped), state, stepped)
            return (stepped, stopped), metrics

        batch = whole_on_each_device(batch)  # a minibatch draws on all of it
        length, sequences = batch.last.shape
        size = minibatch_size or self.sequences_per_minibatch(length, sequences)
        order = minibatches(key, epochs, sequences, size)
        (state, _), metrics = jax.lax.scan(minibatch_step, (state, jnp.array(False)), order)
        if batch.explained_variance is not None:
            metrics["critic/explained_variance"] = batch.explained_variance
        return Update(state, jax.tree.map(jnp.mean, metrics))

    @classmethod
    def started_from(cls, earlier: Algorithm) -> dict[str, Any]:
        squash_mean = getattr(earlier, "squash_mean", True)
        return super().started_from(earlier) | {"squash_mean": squash_mean}
