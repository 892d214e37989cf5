"""NGU: Badia et al. 2020, "Never Give Up: Learning Directed Exploration Strategies".

One R2D2 network learns several policies by Retrace, from the one that seeks only reward to the one
that most seeks novelty. Each exploring episode draws one of them; evaluation takes the first.
"""

from dataclasses import replace
from typing import Annotated, ClassVar, NamedTuple, final

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray
from pydantic import Field

from canter.algos.recurrent.learner import Context, Judged, Recalled
from canter.algos.recurrent.novelty import Novelty, Visits
from canter.algos.recurrent.r2d2 import RecurrentQ
from canter.algos.value.learner import Fit, QModel, QState
from canter.core.agent import About, Decision, Update
from canter.core.experience import Obs, Step, Window
from canter.core.options import Share, Size
from canter.core.schedule import Clock
from canter.core.spec import DISCRETE, Spec
from canter.core.units import NonNegativeReward, Normalized
from canter.maths.averages import masked_mean
from canter.maths.branches import to_joint
from canter.maths.returns import PerStep, Trajectory

NOVELTY_STEPS = 5  # at the end of each sequence, from which the novelty networks learn


class Motive(NamedTuple):
    policy: Int[Array, "*batch"]
    novelty: Float[Array, "*batch"]  # of the observation, as it was when acting
    distance: Float[Array, "*batch"]  # to its neighbours in the episode, squared


@final
class NGU(RecurrentQ):
    about: ClassVar = About("ngu", "recurrent", "Badia et al. 2020", DISCRETE)
    model_options: ClassVar = (*RecurrentQ.model_options, "n_policies")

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
        """Appendix A."""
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

    def build(self, spec: Spec, key: PRNGKeyArray, more_inputs: int = 0) -> QModel:
        novelty = Novelty(self.networks(spec), spec.n_joint, jax.random.fold_in(key, 2**16))
        return replace(super().build(spec, key, self.n_policies), auxiliary=novelty)

    def begin(self, model: QModel) -> Recalled:
        context, draws, _ = super().begin(model)
        motive = Motive(jnp.int32(0), jnp.zeros(()), jnp.zeros(()))
        return Recalled(context._replace(own=motive), draws, Visits.empty(self.episodic_capacity))

    def inputs(self, model: QModel, context: Context) -> Float[Array, "*batch inputs"]:
        policy = jax.nn.one_hot(context.own.policy, self.n_policies)
        return jnp.concatenate([super().inputs(model, context), policy], axis=-1)

    def act(
        self,
        model: QModel,
        memory: Recalled,
        obs: Obs,
        key: PRNGKeyArray,
        clock: Clock,
        *,
        explore: bool,
    ) -> Decision:
        if explore:
            context, novelty = memory.context, model.auxiliary
            drawn = jax.random.randint(jax.random.fold_in(key, 1), (obs.rows,), 0, self.n_policies)
            policy = jnp.where(context.previous == 0, drawn, context.own.policy)
            visits, episodic, distance = jax.vmap(Visits.visit, (0, 0, None))(
                memory.own, novelty.embedding(obs.value), novelty.distances
            )
            motive = Motive(policy, episodic * novelty.multiplier(obs.value), distance)
            memory = Recalled(context._replace(own=motive), memory.draws, visits)
        return super().act(model, memory, obs, key, clock, explore=explore)

    def targets(self, steps: Step, judged: Judged) -> PerStep:
        """The policy that is learned is greedy, so min(1, π / μ) is 1 or 0."""
        policy, novelty, _ = steps.extras.own
        steps = steps._replace(reward=steps.reward + self.betas[policy] * novelty)
        trajectory = Trajectory.of(steps, self.gammas[policy])
        return trajectory.retrace(judged.q, judged.next_value, judged.was_best, self.retrace_lambda)

    def fit(self, model: QModel, target: QModel, window: Window, key: PRNGKeyArray) -> Fit:
        fit, steps = super().fit(model, target, window, key), _newest(window)
        novelty, obs = model.auxiliary, steps.obs
        action = to_joint(model.branches, steps.action)
        per_step = {
            "loss/embedding": novelty.action_loss(obs.value, steps.next_obs.value, action),
            "loss/distillation": novelty.error(obs.value),
        }
        losses = {name: masked_mean(loss, obs.alive) for name, loss in per_step.items()}
        return fit._replace(losses=fit.losses | losses)

    def learn(self, state: QState, window: Window, key: PRNGKeyArray, clock: Clock) -> Update:
        novelty, steps = state.model.auxiliary, _newest(window)
        errors = novelty.errors.add(novelty.error(steps.obs.value), steps.obs.alive)
        distances = novelty.distances.add(steps.extras.own.distance, steps.obs.alive)
        update = super().learn(state, window, key, clock)
        model = eqx.tree_at(
            lambda model: (model.auxiliary.errors, model.auxiliary.distances),
            update.state.model,
            (errors, distances),
        )
        return update._replace(state=update.state._replace(model=model))


def _newest(window: Window) -> Step:
    return jax.tree.map(lambda x: x[-NOVELTY_STEPS:], window.steps)
