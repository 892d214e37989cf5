"""Value learning with an entropy bonus: the policy is softmax(Q / τ), and V = τ ln Σ exp(Q / τ).

Since V(s) = Q(s, a) − τ ln π(a | s) for every action, a return of several steps subtracts τ ln π of
the actions on its way, and is then right whatever policy took them.
"""

from abc import abstractmethod
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from canter.algos.value.learner import Fit, OnlineQ, QLearner, QModel
from canter.core.experience import Obs, Window
from canter.core.spec import Spec
from canter.core.units import PositiveReward
from canter.maths.branches import to_joint
from canter.maths.choices import Legal, Values, chosen, greedy
from canter.maths.losses import huber
from canter.maths.returns import Transition

COLDEST = 1e-6  # stands for a temperature of zero


def soft_value(q: Values, temperature: Any, legal: Legal) -> Float[Array, "*batch"]:
    best = chosen(q, greedy(q, legal))
    scaled = (q - best[..., None]) / temperature
    total = jax.nn.logsumexp(scaled, axis=-1, where=legal)
    return best + temperature * jnp.maximum(total, 0)  # at least 0, unless nothing is legal


class SoftLearner(OnlineQ, QLearner):
    huber_delta: PositiveReward | None = None
    """The error beyond which the loss is linear, or None for the squared error."""

    @abstractmethod
    def temperature(self, model: QModel) -> Any:
        """τ, which is at least `COLDEST`."""

    def bonus(self, scaled_log_prob: Array) -> Array:
        """What is added to the reward of an action, given its τ ln π."""
        return jnp.zeros_like(scaled_log_prob)

    def build(self, spec: Spec, key: PRNGKeyArray) -> QModel:
        return QModel(self.networks(spec)(spec.n_joint, key), spec.branches)

    def estimates(self, model: QModel, obs: Obs) -> Float[Array, "networks *batch actions"]:
        return model.q(obs.value)[None]

    def q_values(self, model: QModel, obs: Obs) -> Values:
        return self.estimates(model, obs).min(0)

    def exploring_values(self, model: QModel, obs: Obs, key: PRNGKeyArray) -> Values:
        """Their maximum is a sample of the policy."""
        q = self.q_values(model, obs)
        return q + self.temperature(model) * jax.random.gumbel(key, q.shape)

    def _soft_value(self, model: QModel, target: QModel, obs: Obs) -> Float[Array, "*batch"]:
        temperature = jax.lax.stop_gradient(self.temperature(model))
        return soft_value(self.q_values(target, obs), temperature, self.legal(model, obs))

    def fit(self, model: QModel, target: QModel, window: Window, key: PRNGKeyArray) -> Fit:
        steps = window.steps
        taken = chosen(self.q_values(target, steps.obs), to_joint(model.branches, steps.action))
        scaled_log_prob = taken - self._soft_value(model, target, steps.obs)
        reward = (steps.reward + self.bonus(scaled_log_prob)).at[1:].add(-scaled_log_prob[1:])
        return super().fit(model, target, window._replace(steps=steps._replace(reward=reward)), key)

    def losses(
        self, model: QModel, target: QModel, batch: Transition, key: PRNGKeyArray
    ) -> tuple[Float[Array, " batch"], Float[Array, " batch"]]:
        y = batch.reward + batch.discount * self._soft_value(model, target, batch.next_obs)
        action = to_joint(model.branches, batch.action)
        errors = y - chosen(self.estimates(model, batch.obs), action)
        return huber(errors, self.huber_delta).sum(0), jnp.abs(errors).mean(0)
