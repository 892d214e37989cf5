"""Hybrid actions: a discrete choice, and a point that holds the arguments of all the choices.

The actor proposes the point, and the critic, shown the point, values each choice. A member says
which choice is made. With no discrete part, this is a deterministic actor and no more.
"""

from abc import abstractmethod
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from canter.algos.control.deterministic import Deterministic, DeterministicModel
from canter.algos.control.learner import Noise
from canter.algos.joint import check_joint
from canter.algos.training import Training
from canter.core.agent import Algorithm, Decision, Update
from canter.core.experience import Obs, Window
from canter.core.schedule import Clock, Schedule, ScheduledShare, linear, without
from canter.core.spec import Spec
from canter.maths.choices import Values, chosen, epsilon_greedy, greedy, new_draws
from canter.maths.returns import Transition, n_step


class Parameterized(Deterministic):
    acting_options: ClassVar = ("action_noise", "epsilon")

    epsilon: ScheduledShare = linear(1.0, 0.1, fraction=0.2)
    """Hybrid actions: the chance of a random legal choice, beside the noise on the point."""

    @classmethod
    def started_from(cls, earlier: Algorithm) -> dict[str, Any]:
        return super().started_from(earlier) | {"epsilon": 0.1}

    @abstractmethod
    def preferences(
        self, model: DeterministicModel, obs: Obs, point: Array, key: PRNGKeyArray | None
    ) -> Values:
        """Their legal maximum is the choice made. There is a key only while exploring."""

    def choice_values(self, model: DeterministicModel, obs: Obs, point: Array) -> Values:
        return model.critics[0](obs.value, point)

    def check(self, spec: Spec) -> None:
        check_joint(self.about.name, spec)

    def schedules(self, spec: Spec) -> dict[str, Schedule]:
        found = super().schedules(spec)
        return found if spec.branches else without(found, "epsilon")

    def critic_outputs(self, spec: Spec) -> int:
        return spec.n_joint

    def act(
        self,
        model: DeterministicModel,
        memory: Noise,
        obs: Obs,
        key: PRNGKeyArray,
        clock: Clock,
        *,
        explore: bool,
    ) -> Decision:
        decision, layout = (
            super().act(model, memory, obs, key, clock, explore=explore),
            model.layout,
        )
        if not layout.branches:
            return decision
        own_key, coin_key = jax.random.split(jax.random.fold_in(key, 1))
        liked = self.preferences(model, obs, decision.action, own_key if explore else None)
        epsilon = jnp.where(self.warming_up(clock), 1.0, self.epsilon(clock)) if explore else 0.0
        choice = epsilon_greedy(new_draws(coin_key, liked), liked, epsilon, layout.legal(obs))
        return decision._replace(action=layout.action(choice, decision.action))

    def value(self, model: DeterministicModel, memory: Noise, obs: Obs) -> Float[Array, " batch"]:
        if not model.layout.branches:
            return super().value(model, memory, obs)
        point = self.best_action(model, obs)
        best = greedy(self.preferences(model, obs, point, None), model.layout.legal(obs))
        return chosen(self.choice_values(model, obs, point), best)

    def taken(self, model: DeterministicModel, batch: Transition) -> Float[Array, "1 batch"]:
        if not model.layout.branches:
            return super().taken(model, batch)
        values = self.choice_values(model, batch.obs, model.layout.point(batch.action))
        return chosen(values, model.layout.choice(batch.action))[None]

    def update(self, state: Training, window: Window, key: PRNGKeyArray, clock: Clock) -> Update:
        """The target is the slow critic's value of what the slow actor would do next."""
        batch = n_step(window, self.gamma)
        next_value = self.value(state.target, None, batch.next_obs)
        state, metrics, priorities = self.fit_critics(state, batch, next_value, None, clock)
        state, policy_loss = self.improve(state, batch, clock)
        return Update(state, metrics | {"loss/policy": policy_loss}, priorities)
