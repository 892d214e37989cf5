"""Soft Q-learning: Haarnoja et al. 2017, "Reinforcement Learning with Deep Energy-Based Policies".

The policy is softmax(Q / τ), and V = τ ln Σ exp(Q / τ). For discrete actions the paper's integrals
are sums, and its sampling network is not needed.

Since V(s) = Q(s, a) − τ ln π(a | s) for every action, an n-step return subtracts τ ln π of the
actions on its way, and is then right whatever policy took them.
"""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from canter.algos.value.dqn import DQN, PerTransition, QLearningOptions, QLosses, QModel
from canter.core.algorithm import About
from canter.core.experience import Obs, Window
from canter.core.spec import DISCRETE
from canter.core.units import NonNegativeReward, Normalized
from canter.maths.branches import legal_joint, to_joint
from canter.maths.choices import Values, gather, greedy
from canter.maths.losses import huber
from canter.maths.returns import Transition

LOWEST_TEMPERATURE = 1e-6  # stands for zero


class SQL(DQN):
    about: ClassVar = About("sql", "value", "Haarnoja et al. 2017", DISCRETE)
    model_options: ClassVar = QLearningOptions.model_options
    double_q: ClassVar = False  # type: ignore[misc]
    dueling: ClassVar = False  # type: ignore[misc]

    ent_coef: NonNegativeReward = Normalized(0.005)
    """The temperature: what a nat of entropy is worth, in reward."""

    def td_loss(
        self, model: QModel, target: QModel, batch: Transition, key: PRNGKeyArray
    ) -> tuple[PerTransition, PerTransition]:
        """Each network regresses on the soft Bellman target (equations 8 and 9)."""
        y = batch.reward + batch.discount * self.soft_value(model, target, batch.next_obs)
        action = to_joint(model.branches, batch.action)
        td_errors = y - gather(self.each_networks_q(model, batch.obs), action)
        return huber(td_errors, self.huber_delta).sum(0), jnp.abs(td_errors).mean(0)

    def loss(self, model: Any, target: Any, window: Window, key: PRNGKeyArray) -> QLosses:
        steps = window.steps
        q = gather(self.q_values(target, steps.obs), to_joint(model.branches, steps.action))
        scaled_log_prob = q - self.soft_value(model, target, steps.obs)
        reward = self.shaped_reward(steps.reward, scaled_log_prob).at[1:].add(-scaled_log_prob[1:])
        return super().loss(
            model, target, window._replace(steps=steps._replace(reward=reward)), key
        )

    def shaped_reward(self, reward: Array, scaled_log_prob: Array) -> Array:
        """Return the reward that is learned from, given τ ln π of its action."""
        return reward

    def soft_value(self, model: QModel, target: QModel, obs: Obs) -> Float[Array, "*batch"]:
        temperature = jax.lax.stop_gradient(self.temperature(model))
        q, legal = self.q_values(target, obs), legal_joint(model.branches, obs.mask)
        best = gather(q, greedy(q, legal))
        total = jax.nn.logsumexp((q - best[..., None]) / temperature, axis=-1, where=legal)
        return best + temperature * jnp.maximum(total, 0)  # at least 0, unless nothing is legal

    def temperature(self, model: Any) -> Array:
        return jnp.maximum(self.ent_coef, LOWEST_TEMPERATURE)

    def each_networks_q(self, model: Any, obs: Obs) -> Float[Array, "networks *batch actions"]:
        return self.q_values(model, obs)[None]

    def exploring_values(self, model: QModel, obs: Obs, key: PRNGKeyArray) -> Values:
        """With Gumbel noise, the maximum is a sample of the policy."""
        q = self.q_values(model, obs)
        return q + self.temperature(model) * jax.random.gumbel(key, q.shape)
