"""NGU: Badia et al. 2020, "Never Give Up: Learning Directed Exploration Strategies".

One R2D2 network learns several policies by Retrace, from the one that seeks only reward to the one
that most seeks novelty. Each exploring episode draws one of them; evaluation takes the first.
"""

from functools import partial
from typing import Annotated, Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray
from pydantic import Field

from canter.algos.common.networks import new_network
from canter.algos.recurrent.novelty import EpisodicMemory, Novelty
from canter.algos.recurrent.r2d2 import R2D2, TargetValues
from canter.algos.value.dqn import QLosses, QModel, QState
from canter.core.algorithm import About, Decision, Update
from canter.core.experience import Obs, Step, Window
from canter.core.options import Share, Size
from canter.core.schedule import Clock
from canter.core.spec import DISCRETE, Spec
from canter.core.units import NonNegativeReward, Normalized
from canter.maths.averages import masked_means
from canter.maths.branches import to_joint
from canter.maths.choices import Draws
from canter.maths.returns import PerStep, Trajectory
from canter.nets.sequence.memory import Memory

NOVELTY_STEPS = 5  # at the end of each sequence, from which the novelty networks learn


class Intrinsic(NamedTuple):
    policy: Int[Array, "*batch"]
    novelty: Float[Array, "*batch"]  # of the observation, as it was when acting
    distance: Float[Array, "*batch"]  # to its neighbours in the episode, squared


class NGUContext(NamedTuple):
    cell: Memory
    previous: Int[Array, "*batch"]
    intrinsic: Intrinsic


class NGUMemory(NamedTuple):
    context: NGUContext
    draws: Draws | None
    episodic: EpisodicMemory


class NGUModel(QModel):
    novelty: Novelty


class NGU(R2D2):
    about: ClassVar = About("ngu", "recurrent", "Badia et al. 2020", DISCRETE)
    model_options: ClassVar = (*R2D2.model_options, "n_policies")
    return_steps: ClassVar = 1  # type: ignore[misc]

    target_update_interval: Size = 1000
    """Environment steps between updates of the target network. Cut traces lean on it heavily."""
    n_policies: Annotated[Size, Field(ge=2)] = 4
    """The paper's N: policies, from seeking only reward to most seeking novelty."""
    novelty_weight: NonNegativeReward = Normalized(0.01)
    """The last policy's β; the paper's is 0.3. A new state's novelty is near 30, a known one 1."""
    novelty_gamma: Share = 0.99
    """The last policy's discount factor, if it is below gamma."""
    retrace_lambda: Share = 0.95
    """From one-step targets (0) to the whole sequence (1), while the actions are greedy."""
    episodic_capacity: Size = 256
    """The newest states of an episode, with which each is compared."""

    @property
    def betas(self) -> Float[Array, " policies"]:
        """Return each policy's weight of the intrinsic reward (appendix A)."""
        inner = max(self.n_policies - 2, 1)
        shares = jax.nn.sigmoid(10 * (2 * jnp.arange(self.n_policies) - inner) / inner)
        return self.novelty_weight * shares.at[0].set(0).at[-1].set(1)

    @property
    def gammas(self) -> Float[Array, " policies"]:
        lowest, share = (
            jnp.minimum(self.novelty_gamma, self.gamma),
            jnp.linspace(0, 1, self.n_policies),
        )
        return 1 - (1 - self.gamma) ** (1 - share) * (1 - lowest) ** share

    def td_targets(self, steps: Step, values: TargetValues) -> PerStep:
        """These are Retrace's. The target policy is greedy, so min(1, π / μ) is 1 or 0."""
        policy, novelty, _ = steps.extras.intrinsic
        steps = steps._replace(reward=steps.reward + self.betas[policy] * novelty)
        trajectory = Trajectory.of(steps, self.gammas[policy])
        return trajectory.retrace(
            values.q, values.next_value, values.was_greedy, self.retrace_lambda
        )

    def loss(self, model: NGUModel, target: NGUModel, window: Window, key: PRNGKeyArray) -> QLosses:
        terms, priorities = super().loss(model, target, window, key)
        steps, novelty = _last_steps(window), model.novelty
        obs, action = steps.obs, to_joint(model.branches, steps.action)
        per_step = {
            "loss/embedding": novelty.inverse_dynamics_loss(
                obs.value, steps.next_obs.value, action
            ),
            "loss/distillation": novelty.distillation_error(obs.value),
        }
        return QLosses(terms | masked_means(per_step, obs.alive), priorities)

    def update(self, state: QState, window: Window, key: PRNGKeyArray, clock: Clock) -> Update:
        """The running statistics of both kinds of novelty move as well."""
        novelty, steps = state.model.novelty, _last_steps(window)
        errors = novelty.errors.add(novelty.distillation_error(steps.obs.value), steps.obs.alive)
        distances = novelty.distances.add(steps.extras.intrinsic.distance, steps.obs.alive)
        state, metrics, priorities = super().update(state, window, key, clock)
        model = eqx.tree_at(
            lambda model: (model.novelty.errors, model.novelty.distances),
            state.model,
            (errors, distances),
        )
        return Update(state._replace(model=model), metrics, priorities)

    def build(self, spec: Spec, key: PRNGKeyArray) -> NGUModel:
        network = partial(new_network, self, spec.observation_space)
        novelty = Novelty(network, spec.n_joint, jax.random.fold_in(key, 2**16))
        q = self.q_network(spec, key, self.memory, more_inputs=self.n_policies)
        return NGUModel(q, spec.branches, novelty)

    def context_inputs(self, model: QModel, context: NGUContext) -> Float[Array, "*batch inputs"]:
        policy = jax.nn.one_hot(context.intrinsic.policy, self.n_policies)
        return jnp.concatenate([super().context_inputs(model, context), policy], axis=-1)

    def begin(self, model: NGUModel) -> NGUMemory:
        (cell, previous), draws = super().begin(model)
        context = NGUContext(cell, previous, Intrinsic(jnp.int32(0), jnp.zeros(()), jnp.zeros(())))
        return NGUMemory(context, draws, EpisodicMemory.empty(self.episodic_capacity))

    def act(
        self, model: Any, memory: Any, obs: Obs, key: PRNGKeyArray, clock: Clock, *, explore: bool
    ) -> Decision:
        if explore:
            context, novelty = memory.context, model.novelty
            sampled = jax.random.randint(
                jax.random.fold_in(key, 1), (obs.rows,), 0, self.n_policies
            )
            policy = jnp.where(context.previous == 0, sampled, context.intrinsic.policy)
            episodic, reward, distance = jax.vmap(EpisodicMemory.visit, (0, 0, None))(
                memory.episodic, novelty.embedding(obs.value), novelty.distances
            )
            intrinsic = Intrinsic(policy, reward * novelty.lifelong_factor(obs.value), distance)
            memory = NGUMemory(context._replace(intrinsic=intrinsic), memory.draws, episodic)
        return super().act(model, memory, obs, key, clock, explore=explore)


def _last_steps(window: Window) -> Step:
    return jax.tree.map(lambda x: x[-NOVELTY_STEPS:], window.steps)
