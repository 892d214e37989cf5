"""Returns and advantages. Time is the first axis, and nothing crosses the end of an episode."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from canter.core.arrays import Tree, expand_like
from canter.core.experience import Obs, Step, Window

PerStep = Float[Array, " time *batch"]
Flags = Bool[Array, " time *batch"]


def discounted_sums(gain: PerStep, factor: PerStep) -> PerStep:
    """Return the solution of x[t] = gain[t] + factor[t] · x[t + 1], with nothing beyond the last
    step.
    """

    def back(later: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
        total = now[0] + now[1] * later
        return total, total

    return jax.lax.scan(back, jnp.zeros_like(gain[0]), (gain, factor), reverse=True)[1]


def _later(x: PerStep) -> PerStep:
    """Return the next step's value, and zero at the last."""
    return jnp.concatenate([x[1:], jnp.zeros_like(x[:1])])


def gae(
    steps: Step, value: PerStep, next_value: PerStep, gamma: float, gae_lambda: float
) -> tuple[PerStep, PerStep]:
    """Return generalised advantage estimates and the critic's targets (Schulman et al. 2016).

    `next_value` is that of each step's true successor.
    """
    delta = steps.reward + gamma * jnp.where(steps.terminated, 0, next_value) - value
    ends = steps.terminated | steps.truncated
    advantage = discounted_sums(delta, jnp.where(ends, 0, gamma * gae_lambda))
    return advantage, advantage + value


class Trajectory(NamedTuple):
    """This is steps in order, perhaps of several episodes.

    A `next_value` is that of the true successor.
    """

    reward: PerStep
    discount: PerStep  # zero on termination
    last: Flags

    @classmethod
    def of(cls, steps: Step, gamma: PerStep | float) -> "Trajectory":
        discount = jnp.where(steps.terminated, 0, gamma)
        return cls(jnp.asarray(steps.reward), discount, jnp.asarray(steps.last))

    @property
    def _goes_on(self) -> Flags:
        return (~self.last).at[-1].set(False)

    def _one_step(self, next_value: PerStep) -> PerStep:
        return self.reward + self.discount * next_value

    def _trace(self, weight: PerStep | float) -> PerStep:
        return jnp.where(self.last, 0, self.discount * weight)

    def returns(self) -> PerStep:
        """Return the discounted rewards up to the episode's end, or the last step here."""
        return discounted_sums(self.reward, self._trace(1.0))

    def n_step_returns(self, next_value: PerStep, n: int) -> PerStep:
        """Return n-step returns, which are shorter where fewer than `n` steps are left."""
        returns = self._one_step(next_value)
        for _ in range(n - 1):
            returns = self._one_step(jnp.where(self._goes_on, _later(returns), next_value))
        return returns

    def lambda_returns(self, next_value: PerStep, lambda_: float) -> PerStep:
        """With greedy values this is Q(λ) (Peng and Williams 1996)."""
        mix = jnp.where(self._goes_on, lambda_, 0)
        return discounted_sums(self._one_step((1 - mix) * next_value), self.discount * mix)

    def retrace(self, q: PerStep, next_value: PerStep, ratio: PerStep, lambda_: float) -> PerStep:
        """Return targets for `q`, the values of the actions taken (Munos et al. 2016, equation
        3).
        """
        trace = self._trace(lambda_ * _later(jnp.minimum(ratio, 1)))
        return q + discounted_sums(self._one_step(next_value) - q, trace)

    def v_trace(
        self, value: PerStep, next_value: PerStep, rho: PerStep, c: PerStep
    ) -> tuple[PerStep, PerStep]:
        """Return the actor's advantages, and the critic's targets (Espeholt et al. 2018, section
        4).
        """
        error = rho * (self._one_step(next_value) - value)
        correction = discounted_sums(error, self._trace(c))
        return error + self._trace(rho) * _later(correction), value + correction


class Transition(NamedTuple):
    """A window folded into one step: its target is `reward + discount * value(next_obs)`."""

    obs: Obs
    action: Tree
    reward: Float[Array, " batch"]
    cost: Float[Array, " batch"]
    discount: Float[Array, " batch"]
    next_obs: Obs
    weight: Float[Array, " batch"]


def n_step(window: Window, gamma: float) -> Transition:
    """Fold the valid steps of each window, which may be fewer than its length."""
    steps = window.steps
    first = jax.tree.map(lambda x: x[0], steps)
    valid = expand_like(window.valid, steps.reward)
    factor = jnp.where(valid, jnp.where(steps.terminated, 0, gamma), 1)
    discount, reward, cost, next_obs = factor[0], first.reward, first.cost, first.next_obs
    if len(valid) > 1:
        through = jnp.cumprod(factor, axis=0)
        scale = jnp.where(valid[1:], through[:-1], 0)
        reward += (scale * steps.reward[1:]).sum(0)
        cost += (scale * steps.cost[1:]).sum(0)
        discount = through[-1]
        end = window.valid.sum(0) - 1
        next_obs = jax.tree.map(lambda x: x[end, jnp.arange(len(end))], steps.next_obs)
    return Transition(first.obs, first.action, reward, cost, discount, next_obs, window.weight)
