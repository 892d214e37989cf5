"""QMIX: Rashid et al. 2018, "Monotonic Value Function Factorisation for Deep Multi-Agent RL".

Each agent is greedy in its own Q. A mixing network of two layers turns those into the team's Q_tot,
with weights that hypernetworks make from the global state. The weights are never negative, so the
agents' greedy actions are the team's.

Unlike the paper's, the four hypernetworks share a hidden layer, which is normalised. The agents are
not shown their previous actions. Memory is an option, and is off by default.
"""

import math
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from canter.algos.common.joint import check_joint
from canter.algos.common.off_policy import OffPolicy
from canter.algos.common.team import (
    SHARING,
    about_team,
    agent_networks,
    central_network,
    team_obs,
    team_steps,
    with_team_reward,
)
from canter.algos.multi_agent.replay import (
    TeamReplayOptions,
    importance_weighted_mean,
    n_step_targets,
    sequence_priorities,
    team_replay_phase,
)
from canter.algos.value.dqn import (
    EPSILON_AFTER_INIT,
    QLearningOptions,
    QLosses,
    QState,
    q_learning_step,
    target_update_phase,
)
from canter.core.algorithm import Algorithm, Decision, Phase, Update
from canter.core.experience import Obs, Step, Window
from canter.core.options import Size
from canter.core.schedule import Clock, ScheduledAmount, linear
from canter.core.spec import DISCRETE, Spec
from canter.core.units import PositiveReward
from canter.maths.branches import Branches, from_joint, legal_joint, to_joint
from canter.maths.choices import (
    Choice,
    Draws,
    Legal,
    Values,
    explore_epsilon_greedy,
    gather,
    greedy,
    initial_draws,
)
from canter.maths.losses import huber
from canter.maths.returns import PerStep
from canter.nets.adam import Adam
from canter.nets.multi_agent.team import AgentNetworks, TeamObs
from canter.nets.network import unroll_with_successors
from canter.nets.sequence.memory import Memory

TeamValue = Float[Array, "*batch 1"]


class QMIXModel(eqx.Module):
    q: AgentNetworks
    mixer: Any
    branches: Branches = eqx.field(static=True)


class AgentValues(NamedTuple):
    """One model's networks give these for some observations."""

    outputs: tuple[Array, ...]  # of each of `agent_networks`
    q: Float[Array, "*batch agents actions"]
    legal: Legal
    obs: TeamObs

    @property
    def greedy_action(self) -> Choice:
        return greedy(self.q, self.legal)


class TeamQMemory(NamedTuple):
    cells: tuple[Memory | None, ...]  # of each of `agent_networks`; stored with each step
    draws: Draws | None


class QMIX(TeamReplayOptions, OffPolicy, QLearningOptions):
    about: ClassVar = about_team("qmix", "Rashid et al. 2018", DISCRETE)
    model_options: ClassVar[tuple[str, ...]] = (
        *QLearningOptions.model_options,
        *(*SHARING, "memory", "mixer_width", "layer_norm"),
    )

    # The mixer multiplies any overestimate, so it is narrow, normalised and slow to move.
    learning_rate: ScheduledAmount = linear(5e-4, 0.0)
    target_update_interval: Size = 2000
    mixer_width: Size = 8
    """Width of the mixing network's hidden layer."""
    layer_norm: bool = True
    """Normalise the hypernetwork's hidden layer, so that an unfamiliar state cannot look best."""
    double_q: bool = True
    """Choose the next actions with the online networks, and value them with the target networks."""
    huber_delta: PositiveReward | None = None
    """The TD error beyond which the Huber loss is linear, or None for the squared error."""

    def mix(self, model: Any, agent_q: PerStep, obs: TeamObs) -> TeamValue:
        """This is the mixing network of figure 2a."""
        width = self.mixer_width
        b2, b1, w2, w1 = jnp.split(model.mixer(obs), [1, 1 + width, 1 + 2 * width], -1)
        w1 = jnp.abs(w1).reshape(*agent_q.shape, width)
        hidden = jax.nn.elu((agent_q[..., None] * w1).sum(-2) + b1)
        return (hidden * jnp.abs(w2)).sum(-1, keepdims=True) + b2

    def q_tot(self, model: Any, values: AgentValues, action: Choice) -> TeamValue:
        agent_q = jnp.where(values.obs.alive, gather(values.q, action), 0)
        return self.mix(model, agent_q, values.obs)

    def loss(self, model: Any, target: Any, window: Window, key: PRNGKeyArray) -> QLosses:
        """This is equation 6."""
        steps = team_steps(with_team_reward(window.steps))
        values, next_values = self.unroll(model, steps)
        _, target_values = self.unroll(target, steps)
        next_action = self.bootstrap_action(next_values if self.double_q else target_values)
        y = n_step_targets(self, steps, self.bootstrap_q(target, target_values, next_action))
        losses, td_error = self.td_losses(model, values, to_joint(model.branches, steps.action), y)
        terms = {name: importance_weighted_mean(loss, window) for name, loss in losses.items()}
        return QLosses(terms, sequence_priorities(td_error))

    def bootstrap_action(self, values: AgentValues) -> Choice:
        return values.greedy_action

    def bootstrap_q(self, model: Any, values: AgentValues, action: Choice) -> TeamValue:
        return self.q_tot(model, values, action)

    def td_losses(
        self, model: Any, values: AgentValues, action: Choice, y: TeamValue
    ) -> tuple[dict[str, TeamValue], TeamValue]:
        """Return the losses of each step, and its TD error."""
        td_error = y - self.q_tot(model, values, action)
        return {"loss/q": huber(td_error, self.huber_delta)}, td_error

    def update(self, state: QState, window: Window, key: PRNGKeyArray, clock: Clock) -> Update:
        return q_learning_step(
            self, state, lambda m: self.loss(m, state.target, window, key), clock
        )

    def phases(self) -> tuple[Phase, ...]:
        return target_update_phase(self), team_replay_phase(self)

    def act(
        self, model: Any, memory: Any, obs: Obs, key: PRNGKeyArray, clock: Clock, *, explore: bool
    ) -> Decision:
        cells, values = self.step(model, memory.cells, team_obs(obs))
        choice, draws = values.greedy_action, memory.draws
        if explore:
            epsilon = jnp.where(self.is_warming_up(clock), 1.0, self.epsilon(clock))
            choice, draws = explore_epsilon_greedy(
                key, values.q, epsilon, values.legal, draws, self.noise_correlation
            )
        return Decision(from_joint(model.branches, choice), TeamQMemory(cells, draws), memory.cells)

    def value(self, model: Any, memory: TeamQMemory, obs: Obs) -> Float[Array, " batch"]:
        _, values = self.step(model, memory.cells, team_obs(obs))
        return self.bootstrap_q(model, values, self.bootstrap_action(values))[..., 0]

    def agent_networks(self, model: Any) -> tuple[AgentNetworks, ...]:
        """Return the networks that follow an episode step by step."""
        return (model.q,)

    def network_inputs(self, model: Any, obs: TeamObs) -> tuple[TeamObs, ...]:
        return (obs,) * len(self.agent_networks(model))

    def agent_q(self, model: Any, outputs: tuple[Array, ...]) -> Values:
        return outputs[0]

    def step(self, model: Any, cells: tuple, obs: Obs) -> tuple[tuple, AgentValues]:
        inputs = self.network_inputs(model, obs.value)
        stepped = map(AgentNetworks.step, self.agent_networks(model), cells, inputs)
        cells, outputs = zip(*stepped, strict=True)
        return cells, self._values(model, outputs, obs)

    def unroll(self, model: Any, steps: Step) -> tuple[AgentValues, AgentValues]:
        """Return the values along the sequences, and those of each step's successor."""
        inputs = (self.network_inputs(model, obs.value) for obs in (steps.obs, steps.next_obs))
        each = (steps._replace(obs=Obs(a), next_obs=Obs(b)) for a, b in zip(*inputs, strict=True))
        unrolled = map(unroll_with_successors, self.agent_networks(model), steps.extras, each)
        outputs, next_outputs = zip(*unrolled, strict=True)
        return self._values(model, outputs, steps.obs), self._values(
            model, next_outputs, steps.next_obs
        )

    def _values(self, model: Any, outputs: tuple[Array, ...], obs: Obs) -> AgentValues:
        legal = legal_joint(model.branches, obs.mask)
        return AgentValues(outputs, self.agent_q(model, outputs), legal, obs.value)

    def new_mixer(self, spec: Spec, key: PRNGKeyArray) -> Any:
        outputs, widths = (spec.agent_axis[0] + 2) * self.mixer_width + 1, self.net_arch[-1:]
        return central_network(self, spec, outputs, key, widths=widths, layer_norm=self.layer_norm)

    def build(self, spec: Spec, key: PRNGKeyArray) -> QMIXModel:
        agents_key, mixer_key = jax.random.split(key)
        q = agent_networks(self, spec, spec.n_joint, agents_key, memory=self.memory)
        return QMIXModel(q, self.new_mixer(spec, mixer_key), spec.branches)

    def init(self, model: Any) -> QState:
        return QState(model, model, Adam.of(model))

    def begin(self, model: Any) -> TeamQMemory:
        draws = initial_draws(self.noise_correlation, model.q.size, math.prod(model.branches))
        return TeamQMemory(tuple(net.initial_state() for net in self.agent_networks(model)), draws)

    def check(self, spec: Spec) -> None:
        check_joint(self.about.name, spec)

    @classmethod
    def started_from(cls, earlier: Algorithm) -> dict[str, Any]:
        return super().started_from(earlier) | {"epsilon": EPSILON_AFTER_INIT}
