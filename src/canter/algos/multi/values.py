"""The value learner for teams: each agent is greedy in its own utility, and a mixer makes of the
utilities the team's value, which learns from the team's reward.

The networks are not shown their previous actions. Memory is an option, and is off by default.
"""

import math
from abc import abstractmethod
from typing import Any, ClassVar, Literal, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from canter.algos.multi.sequences import TeamReplay, priorities_of, weighted_mean
from canter.algos.multi.team import SHARING, together, viewed, viewed_steps
from canter.algos.policy.learner import now_and_next
from canter.algos.value.learner import Fit, OnlineQ, ValueLearner
from canter.core.agent import Decision
from canter.core.experience import Obs, Step, Window
from canter.core.options import Size
from canter.core.schedule import Clock
from canter.core.spec import Spec
from canter.core.units import PositiveReward
from canter.maths.branches import Branches, from_joint, legal_joint, to_joint
from canter.maths.choices import Choice, Draws, Legal, chosen, greedy
from canter.maths.losses import huber
from canter.maths.returns import PerStep
from canter.nets.memory import Memory
from canter.nets.team import Members, View

Utilities = Float[Array, "*batch agents actions"]
TeamValue = Float[Array, "*batch 1"]


class TeamQModel(eqx.Module):
    q: Members
    mixer: Any
    branches: Branches = eqx.field(static=True)
    second: Any = None  # a member's further networks for the agents
    auxiliary: Any = None


class Recalled(NamedTuple):
    cells: tuple[Memory | None, ...]  # one for each of `networks_of`; stored with each step
    draws: Draws | None


class Pass(NamedTuple):
    """What one model makes of some steps, or of their successors."""

    outputs: tuple[Array, ...]  # of each of `networks_of`
    q: Utilities
    legal: Legal
    view: View

    @property
    def best(self) -> Choice:
        return greedy(self.q, self.legal)


class TeamQLearner(TeamReplay, OnlineQ, ValueLearner):
    model_options: ClassVar = (*ValueLearner.model_options, *SHARING, "memory")

    train_freq: Size | Literal["episode"] = 1
    target_update_interval: Size = 500
    double_q: bool = True
    """Choose the next actions with the online networks, and value them with the target networks."""
    huber_delta: PositiveReward | None = None
    """The error beyond which the loss is linear, or None for the squared error."""

    @abstractmethod
    def mixed(self, model: TeamQModel, utilities: PerStep, view: View) -> TeamValue:
        """The team's value, from the utility of each agent's action. The absent have none."""

    def new_mixer(self, spec: Spec, key: PRNGKeyArray) -> Any:
        return None

    def networks_of(self, model: TeamQModel) -> tuple[Members, ...]:
        """Those that follow an episode step by step."""
        return (model.q,) if model.second is None else (model.q, model.second)

    def shown(self, model: TeamQModel, view: View) -> tuple[View, ...]:
        """To each of those networks."""
        return (view,) * len(self.networks_of(model))

    def utilities(self, model: TeamQModel, outputs: tuple[Array, ...]) -> Utilities:
        return outputs[0][..., : math.prod(model.branches)]

    def team_value(self, model: TeamQModel, seen: Pass, action: Choice) -> TeamValue:
        """What the agents' utilities say of a joint action."""
        return self.mixed(model, jnp.where(seen.view.alive, chosen(seen.q, action), 0), seen.view)

    def estimate(self, model: TeamQModel, seen: Pass, action: Choice) -> TeamValue:
        """The value that targets bootstrap from. A member may have a better one for that."""
        return self.team_value(model, seen, action)

    def estimated_best(self, seen: Pass) -> Choice:
        """The joint action at which they do."""
        return seen.best

    def losses(
        self, model: TeamQModel, now: Pass, taken: Choice, y: TeamValue
    ) -> tuple[dict[str, TeamValue], TeamValue]:
        """The losses of each step, and its TD error."""
        error = y - self.team_value(model, now, taken)
        return {"loss/q": huber(error, self.huber_delta)}, error

    def build(self, spec: Spec, key: PRNGKeyArray, more_outputs: int = 0) -> TeamQModel:
        agents_key, mixer_key = jax.random.split(key)
        q = self.members(spec, spec.n_joint + more_outputs, agents_key, memory=self.memory)
        return TeamQModel(q, self.new_mixer(spec, mixer_key), spec.branches)

    def begin(self, model: TeamQModel) -> Recalled:
        draws = jax.tree.map(lambda x: jnp.tile(x, (model.q.size, 1)), self.blank_draws(model))
        return Recalled(tuple(network.blank() for network in self.networks_of(model)), draws)

    def act(
        self,
        model: TeamQModel,
        memory: Recalled,
        obs: Obs,
        key: PRNGKeyArray,
        clock: Clock,
        *,
        explore: bool,
    ) -> Decision:
        cells, seen = self._step(model, memory, viewed(obs))
        choice, draws = seen.best, memory.draws
        if explore:
            choice, draws = self.explore(seen.q, seen.legal, draws, key, clock)
        return Decision(from_joint(model.branches, choice), Recalled(cells, draws), memory.cells)

    def value(self, model: TeamQModel, memory: Recalled, obs: Obs) -> Float[Array, " batch"]:
        _, seen = self._step(model, memory, viewed(obs))
        return self.estimate(model, seen, self.estimated_best(seen))[..., 0]

    def fit(self, model: TeamQModel, target: TeamQModel, window: Window, key: PRNGKeyArray) -> Fit:
        steps = viewed_steps(together(window.steps))
        (now, online), (_, following) = self._unrolled(model, steps), self._unrolled(target, steps)
        best = self.estimated_best(online if self.double_q else following)
        y = self.targets(steps, self.estimate(target, following, best))
        losses, error = self.losses(model, now, to_joint(model.branches, steps.action), y)
        means = {name: weighted_mean(loss, window) for name, loss in losses.items()}
        return Fit(means, priorities_of(error))

    def _pass(self, model: TeamQModel, outputs: tuple[Array, ...], obs: Obs) -> Pass:
        legal = legal_joint(model.branches, obs.mask)
        return Pass(outputs, self.utilities(model, outputs), legal, obs.value)

    def _step(self, model: TeamQModel, memory: Recalled, obs: Obs) -> tuple[tuple, Pass]:
        rows = zip(self.networks_of(model), memory.cells, self.shown(model, obs.value), strict=True)
        cells, outputs = zip(
            *(network.step(cell, view) for network, cell, view in rows), strict=True
        )
        return cells, self._pass(model, outputs, obs)

    def _unrolled(self, model: TeamQModel, steps: Step) -> tuple[Pass, Pass]:
        views = (self.shown(model, obs.value) for obs in (steps.obs, steps.next_obs))
        rows: Any = zip(self.networks_of(model), steps.extras, *views, strict=True)
        now, following = zip(
            *(
                now_and_next(network, cell, steps._replace(obs=Obs(view), next_obs=Obs(next_view)))
                for network, cell, view, next_view in rows
            ),
            strict=True,
        )
        return self._pass(model, now, steps.obs), self._pass(model, following, steps.next_obs)
