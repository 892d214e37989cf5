"""Soft Q-learning: Haarnoja et al. 2017, "Reinforcement Learning with Deep Energy-Based Policies".

The policy is softmax(Q / τ), and V = τ ln Σ exp(Q / τ). For discrete actions the paper's integrals
are sums, and its sampling network is not needed.

An n-step return counts the policy's entropy in the states on its way. It does not subtract τ ln π
of the actions taken there: that would suit any behaviour policy, but errors in Q then feed on
themselves.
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
        """The rewards after the first gain the entropy of the states that they are earned in."""
        steps, temperature = window.steps, jax.lax.stop_gradient(self.temperature(model))
        q, legal = self.q_values(target, steps.obs), legal_joint(model.branches, steps.obs.mask)
        scaled_log_probs = q - self.soft_value(model, target, steps.obs)[..., None]  # τ ln π
        policy = jax.nn.softmax(scaled_log_probs / temperature, where=legal)
        expected = (policy * scaled_log_probs).sum(-1)  # −τ times the entropy
        taken = gather(scaled_log_probs, to_joint(model.branches, steps.action))
        reward = self.shaped_reward(steps.reward, expected.at[0].set(taken[0]))
        steps = steps._replace(reward=reward.at[1:].add(-expected[1:]))
        return super().loss(model, target, window._replace(steps=steps), key)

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
