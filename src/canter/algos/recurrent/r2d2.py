"""R2D2: Kapturowski et al. 2019, "Recurrent Experience Replay in Distributed RL".

A replayed sequence starts from the recurrent state that was stored with it, and runs on into the
next episode. Its first steps are a burn-in. The network is shown its previous action, but not the
previous reward, so that a policy needs no rewards to act. The environments of `n_envs` stand for
the paper's actors.
"""

import math
from dataclasses import replace
from typing import Any, ClassVar, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from canter.algos.common.joint import check_joint
from canter.algos.common.networks import new_network
from canter.algos.common.off_policy import OffPolicy
from canter.algos.value.dqn import (
    EPSILON_AFTER_INIT,
    QLearningOptions,
    QLosses,
    QModel,
    QState,
    q_learning_step,
    target_update_phase,
)
from canter.core.algorithm import About, Algorithm, Decision, Phase, Replayed, Update
from canter.core.experience import Obs, Step, Window
from canter.core.options import Count, NonNegative, Share, Size
from canter.core.schedule import Clock, ScheduledShare, constant
from canter.core.spec import DISCRETE, Spec
from canter.maths.branches import from_joint, legal_joint, to_joint
from canter.maths.choices import (
    Draws,
    Values,
    explore_epsilon_greedy,
    gather,
    greedy,
    initial_draws,
)
from canter.maths.losses import dueling_q, inverse_value_rescale, value_rescale
from canter.maths.returns import PerStep, Trajectory
from canter.nets.adam import Adam
from canter.nets.network import Network
from canter.nets.sequence.memory import Memory

PEAK_SHARE = 0.9  # the paper's η: the share of a sequence's priority that is its largest TD error


class Context(NamedTuple):
    """The network reads this beside the observation, and it is stored with each step."""

    cell: Memory | None
    previous: Int[Array, "*batch"]  # 1 + the joint action, or 0 at the start of an episode


class R2D2Memory(NamedTuple):
    context: Context
    draws: Draws | None


class TargetValues(NamedTuple):
    """The target network gives these, in units of reward. The online network picks the actions."""

    q: PerStep  # of the action taken
    was_greedy: PerStep
    next_value: PerStep


class R2D2(OffPolicy, QLearningOptions):
    about: ClassVar = About("r2d2", "recurrent", "Kapturowski et al. 2019", DISCRETE)
    acting_options: ClassVar = ("epsilon", "epsilon_spread")
    model_options: ClassVar[tuple[str, ...]] = (
        *QLearningOptions.model_options,
        *("dueling", "value_rescaling", "memory"),
    )

    n_envs: Size = 8
    buffer_size: Size = 100_000
    train_freq: Size | Literal["episode"] = 4
    batch_size: Size = 16
    """Sequences in each gradient step."""
    net_arch: tuple[Size, ...] = (64,)
    """Widths of the hidden layers. The memory follows them, as wide as the last."""
    memory: Literal["gru", "lstm"] = "lstm"
    """The recurrent cell."""
    prioritized_replay: bool = True
    priority_alpha: Share = 0.9
    priority_beta: ScheduledShare = constant(0.6)
    epsilon: ScheduledShare = constant(0.4)
    """The first environment's probability of a random legal action while exploring."""
    epsilon_spread: NonNegative = 7.0
    """Environment i of n explores with epsilon to the power 1 + epsilon_spread · i / (n − 1)."""
    sequence_length: Size = 20
    """Steps of a sequence that are learned from. Sequences overlap by half of this."""
    burn_in: Count = 10
    """Steps before a replayed sequence, which only warm up the memory."""
    return_steps: Size = 5
    """Rewards summed before bootstrapping (n-step returns); fewer at a sequence's end."""
    dueling: bool = True
    """Learn a state value and advantages, and add them."""
    value_rescaling: NonNegative | None = 1e-3
    """Learn sign(Q) (√(|Q| + 1) − 1) + ηQ, with this η; or Q itself if None."""

    def td_targets(self, steps: Step, values: TargetValues) -> PerStep:
        return Trajectory.of(steps, self.gamma).n_step_returns(values.next_value, self.return_steps)

    def loss(self, model: Any, target: Any, window: Window, key: PRNGKeyArray) -> QLosses:
        """This is section 2.3: rescaled n-step double Q-learning, and a priority per sequence."""
        q, next_q = self.unroll(model, window.steps)
        target_q, target_next_q = self.unroll(target, window.steps)
        steps = jax.tree.map(lambda x: x[self.burn_in :], window.steps)
        action = to_joint(model.branches, steps.action)
        next_action = greedy(next_q, legal_joint(model.branches, steps.next_obs.mask))
        values = TargetValues(
            self.in_reward_units(gather(target_q, action)),
            action == greedy(q, legal_joint(model.branches, steps.obs.mask)),
            self.in_reward_units(gather(target_next_q, next_action)),
        )
        y = self.td_targets(steps, values)
        y = y if self.value_rescaling is None else value_rescale(y, self.value_rescaling)

        alive = jnp.ones_like(steps.last) if steps.obs.alive is None else steps.obs.alive
        td_errors = jnp.abs(jnp.where(alive, y - gather(q, action), 0))
        mean_error = td_errors.sum(0) / jnp.maximum(alive.sum(0), 1)
        priorities = PEAK_SHARE * td_errors.max(0) + (1 - PEAK_SHARE) * mean_error
        return QLosses({"loss/q": (window.weight * 0.5 * td_errors**2).mean()}, priorities)

    def unroll(self, model: QModel, steps: Step) -> tuple[Values, Values]:
        """Return the network's values of the steps after the burn-in, and of their successors."""
        network, context = model.q, steps.extras
        taken = to_joint(model.branches, steps.action) + 1
        # The stored previous actions will not do, as demonstrations lack them.
        previous = jnp.concatenate([context.previous[:1], jnp.where(steps.last, 0, taken)[:-1]])
        inputs, next_inputs = (
            self.context_inputs(model, context._replace(previous=p)) for p in (previous, taken)
        )
        rows = steps.obs.value, inputs, steps.next_obs.value, next_inputs, steps.last
        if context.cell is None:
            memory = jnp.tile(jnp.asarray(network.initial_state()), (steps.last.shape[1], 1))
        else:
            memory = context.cell[0]
        if self.burn_in:
            obs, inputs, _, _, last = jax.tree.map(lambda x: x[: self.burn_in], rows)
            frozen = jax.lax.stop_gradient(network)
            burned_in = frozen.unroll_features(memory, frozen.features(obs, inputs), last)
            memory = jnp.asarray(burned_in.memory)
        obs, inputs, next_obs, next_inputs, last = jax.tree.map(lambda x: x[self.burn_in :], rows)
        _, outputs, next_outputs = network.unroll_features(
            memory, network.features(obs, inputs), last, network.features(next_obs, next_inputs)
        )
        assert next_outputs is not None
        return self.q_from(outputs), self.q_from(next_outputs)

    def update(self, state: QState, window: Window, key: PRNGKeyArray, clock: Clock) -> Update:
        return q_learning_step(
            self, state, lambda m: self.loss(m, state.target, window, key), clock
        )

    def replay_request(self, length: int) -> Replayed:
        stride = max(self.sequence_length // 2, 1)
        return replace(super().replay_request(length), across_episodes=True, stride=stride)

    def phases(self) -> tuple[Phase, ...]:
        request = self.replay_request(self.burn_in + self.sequence_length)
        return target_update_phase(self), self.replay_phase(self.update, request)

    def q_network(self, spec: Spec, key: PRNGKeyArray, cell: Any, more_inputs: int = 0) -> Network:
        outputs, inputs = spec.n_joint + self.dueling, spec.n_joint + more_inputs
        return new_network(self, spec.observation_space, outputs, key, inputs, memory=cell)

    def build(self, spec: Spec, key: PRNGKeyArray) -> QModel:
        return QModel(self.q_network(spec, key, self.memory), spec.branches)

    def init(self, model: QModel) -> QState:
        return QState(model, model, Adam.of(model))

    def context_inputs(self, model: QModel, context: Any) -> Float[Array, "*batch inputs"]:
        return jax.nn.one_hot(context.previous - 1, math.prod(model.branches))

    def q_from(self, outputs: Array) -> Values:
        return dueling_q(outputs) if self.dueling else outputs

    def in_reward_units(self, q: Array) -> Array:
        return q if self.value_rescaling is None else inverse_value_rescale(q, self.value_rescaling)

    def epsilons(self, clock: Clock, n_envs: int) -> Float[Array, "envs 1"]:
        return self.epsilon(clock) ** (
            1 + self.epsilon_spread * jnp.linspace(0, 1, n_envs)[:, None]
        )

    def begin(self, model: Any) -> Any:
        draws = initial_draws(self.noise_correlation, math.prod(model.branches))
        return R2D2Memory(Context(model.q.initial_state(), jnp.int32(0)), draws)

    def act(
        self, model: Any, memory: Any, obs: Obs, key: PRNGKeyArray, clock: Clock, *, explore: bool
    ) -> Decision:
        context, draws = memory.context, memory.draws
        cell, outputs = model.q.step(context.cell, obs.value, self.context_inputs(model, context))
        q, legal = self.q_from(outputs), legal_joint(model.branches, obs.mask)
        choice = greedy(q, legal)
        if explore:
            epsilon = jnp.where(self.is_warming_up(clock), 1.0, self.epsilons(clock, obs.rows))
            choice, draws = explore_epsilon_greedy(
                key, q, epsilon, legal, draws, self.noise_correlation
            )
        next_context = context._replace(cell=cell, previous=choice + 1)
        next_memory = memory._replace(context=next_context, draws=draws)
        return Decision(from_joint(model.branches, choice), next_memory, extras=context)

    def value(self, model: QModel, memory: Any, obs: Obs) -> Float[Array, " batch"]:
        context = memory.context
        _, outputs = model.q.step(context.cell, obs.value, self.context_inputs(model, context))
        q = self.q_from(outputs)
        return self.in_reward_units(gather(q, greedy(q, legal_joint(model.branches, obs.mask))))

    def check(self, spec: Spec) -> None:
        check_joint(self.about.name, spec)

    @classmethod
    def started_from(cls, earlier: Algorithm) -> dict[str, Any]:
        defaults = super().started_from(earlier) | {"epsilon": EPSILON_AFTER_INIT}
        return {name: x for name, x in defaults.items() if (name, x) != ("memory", None)}
