"""The learner of the on-policy family: a rollout, its advantages, and epochs of minibatches.

A member gives the loss of its policy.
"""

from abc import abstractmethod
from typing import Literal, NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray
from pydantic import model_validator

from canter.algos.policy.model import ActorCritic, Memories
from canter.core.agent import Algorithm, Decision, Fresh, Phase, Update
from canter.core.experience import Obs, Step
from canter.core.options import NonNegative, Positive, Real, Share, Size
from canter.core.schedule import Clock, ScheduledAmount, constant
from canter.core.spec import Spec
from canter.maths.averages import masked_mean, standardize
from canter.maths.choices import shuffles
from canter.maths.returns import generalized_advantages
from canter.nets.adam import Adam
from canter.nets.network import Activation, Network

USUAL_SEQUENCE_LENGTH = 32


class PolicyState(NamedTuple):
    model: ActorCritic
    optimizer: Adam


class Examples(NamedTuple):
    """What the epochs learn from. A minibatch has the leading axes `(time, sequences)`."""

    obs: Obs
    action: Array
    last: Bool[Array, "time batch"]
    memory: Memories  # as it was before each step
    log_prob: Float[Array, "time batch"]
    advantage: Float[Array, "time batch"]
    value_target: Float[Array, "time batch"]


class PolicyLearner(Algorithm):
    n_envs: Size = 8
    norm_obs: bool = True
    norm_reward: bool = True
    n_steps: Size = 128
    """Steps of each copy in a rollout."""
    batch_size: Size = 256
    """Steps in a minibatch. Each epoch leaves out a random remainder, if there is one."""
    n_epochs: Size = 10
    """Passes over each rollout."""
    learning_rate: ScheduledAmount = constant(5e-4)
    """Adam's step size."""
    gae_lambda: Share = 0.95
    """From one-step advantages (0) to whole returns (1)."""
    normalize_advantage: bool = True
    """Standardise the advantages of each minibatch."""
    ent_coef: ScheduledAmount = constant(0.0)
    """Weight of the entropy bonus."""
    vf_coef: NonNegative = 0.5
    """Weight of the critic's squared error."""
    max_grad_norm: Positive | None = 0.5
    """Longest gradient allowed, or None for no limit."""
    net_arch: tuple[Size, ...] = (64, 64)
    """Widths of the hidden layers, in the actor and in the critic."""
    activation_fn: Activation = "tanh"
    """Nonlinearity of the hidden layers."""
    log_std_init: Real = 0.0
    """Logarithm of the first spread of continuous actions, in the unit box."""
    memory: Literal["gru", "lstm"] | None = None
    """A recurrent cell after the hidden layers, as wide as the last of them."""
    sequence_length: Size | None = None
    """Steps that gradients flow back through memory. None is n_steps' first divisor from 32."""

    @model_validator(mode="after")
    def _check_sequences(self) -> Self:
        if self.sequence_length is not None and self.memory is None:
            raise ValueError('sequence_length needs memory="gru" or memory="lstm".')
        if self.n_steps % self._length:
            raise ValueError(f"sequence_length={self._length} must divide n_steps={self.n_steps}.")
        if self.normalize_advantage and self._sequences_per_batch * self._length == 1:
            raise ValueError("A minibatch of one step needs normalize_advantage=False.")
        return self

    @abstractmethod
    def policy_loss(
        self, log_prob: Array, batch: Examples, clock: Clock
    ) -> tuple[Float[Array, "time batch"], dict[str, Float[Array, "time batch"]]]:
        """The loss of each step, given its present log-probability, and values to log."""

    @property
    def horizon(self) -> int:
        return self.n_steps

    @property
    def _length(self) -> int:
        """Without memory, a sequence is one step."""
        if self.memory is None:
            return 1
        lengths = range(min(USUAL_SEQUENCE_LENGTH, self.n_steps), self.n_steps + 1)
        return self.sequence_length or next(n for n in lengths if self.n_steps % n == 0)

    @property
    def _sequences(self) -> int:
        return self.n_steps * self.n_envs // self._length

    @property
    def _sequences_per_batch(self) -> int:
        return min(max(self.batch_size // self._length, 1), self._sequences)

    @property
    def _minibatches(self) -> int:
        return self._sequences // self._sequences_per_batch

    def build(self, spec: Spec, key: PRNGKeyArray) -> ActorCritic:
        def network(outputs: int, gain: float, key: PRNGKeyArray) -> Network:
            return Network(
                spec.observation_space,
                self.net_arch,
                outputs,
                key,
                activation=self.activation_fn,
                memory=self.memory,
                output_gain=gain,
            )

        actor_key, critic_key = jax.random.split(key)
        outputs = spec.action_size or len(spec.branches) * max(spec.branches)
        log_std = jnp.full(outputs, self.log_std_init, jnp.float32) if spec.action_size else None
        actor, critic = network(outputs, 0.01, actor_key), network(1, 1.0, critic_key)
        return ActorCritic(actor, critic, log_std, spec.branches)

    def init(self, model: ActorCritic) -> PolicyState:
        return PolicyState(model, Adam.of(model))

    def begin(self, model: ActorCritic) -> Memories:
        return Memories(model.actor.blank(), model.critic.blank())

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
        actor_memory, outputs = model.actor.step(memory.actor, obs.value)
        critic_memory, _ = model.critic.step(memory.critic, obs.value)
        policy = model.policy(outputs, obs.mask)
        action = policy.sample(key) if explore else policy.best()
        return Decision(action, Memories(actor_memory, critic_memory), extras=memory)

    def value(self, model: ActorCritic, memory: Memories, obs: Obs) -> Float[Array, " batch"]:
        return model.critic.step(memory.critic, obs.value)[1][..., 0]

    def phases(self) -> tuple[Phase, ...]:
        steps = self.n_epochs * self._minibatches
        return (Phase("learn", self.update, Fresh(), gradient_steps=steps),)

    def examples(self, model: ActorCritic, rollout: Step) -> Examples:
        """The model has not changed since it acted, so one pass gives what acting knew."""
        obs, memory = rollout.obs, rollout.extras
        _, outputs = model.actor.step(memory.actor, obs.value)
        log_prob = model.policy(outputs, obs.mask).log_prob(rollout.action)
        # A truncated episode's last observation is judged with that episode's memory.
        memory_after, value = model.critic.step(memory.critic, obs.value)
        _, next_value = model.critic.step(memory_after, rollout.next_obs.value)
        value, next_value = value[..., 0], next_value[..., 0]
        advantage = generalized_advantages(
            rollout.reward,
            value,
            next_value,
            rollout.terminated,
            rollout.truncated,
            self.gamma,
            self.gae_lambda,
        )
        return Examples(
            obs, rollout.action, rollout.last, memory, log_prob, advantage, advantage + value
        )

    def loss(
        self, model: ActorCritic, batch: Examples, clock: Clock
    ) -> tuple[Float[Array, ""], dict[str, Array]]:
        obs, alive = batch.obs, batch.obs.alive
        start = jax.tree.map(lambda memory: memory[0], batch.memory)
        policy = model.policy(model.actor.unroll(start.actor, obs.value, batch.last), obs.mask)
        value = model.critic.unroll(start.critic, obs.value, batch.last)[..., 0]
        if self.normalize_advantage:
            batch = batch._replace(advantage=standardize(batch.advantage, alive))
        policy_loss, logged = self.policy_loss(policy.log_prob(batch.action), batch, clock)
        per_step = {
            "loss/policy": policy_loss,
            "loss/value": (value - batch.value_target) ** 2,
            "policy/entropy": policy.entropy(),
            **logged,
        }
        means = {name: masked_mean(values, alive) for name, values in per_step.items()}
        total = (
            means["loss/policy"]
            + self.vf_coef * means["loss/value"]
            - self.ent_coef(clock) * means["policy/entropy"]
        )
        return total, means

    def update(self, state: PolicyState, rollout: Step, key: PRNGKeyArray, clock: Clock) -> Update:
        def cut(x: Array) -> Array:  # (n_steps, n_envs) -> (length, sequences)
            x = x.reshape(-1, self._length, *x.shape[1:]).swapaxes(0, 1)
            return x.reshape(self._length, self._sequences, *x.shape[3:])

        sequences = jax.tree.map(cut, self.examples(state.model, rollout))

        def descend(state: PolicyState, picked: Array) -> tuple[PolicyState, dict[str, Array]]:
            batch = jax.tree.map(lambda x: x.at[:, picked].get(mode="promise_in_bounds"), sequences)
            grads, metrics = jax.grad(self.loss, has_aux=True)(state.model, batch, clock)
            model, optimizer = state.optimizer.step(
                state.model, grads, self.learning_rate(clock), self.max_grad_norm, eps=1e-5
            )
            return PolicyState(model, optimizer), metrics

        orders = shuffles(key, self.n_epochs, self._sequences)
        size = self._sequences_per_batch
        minibatches = orders[:, : self._minibatches * size].reshape(-1, size)
        state, metrics = jax.lax.scan(descend, state, minibatches)
        return Update(state, jax.tree.map(jnp.mean, metrics))
