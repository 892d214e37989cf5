"""Distributions over actions. Log-probabilities and entropies are summed over an action's parts."""

import math
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax.scipy.special import erf, erfinv
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from canter.maths.choices import gather

Point = Float[Array, "*batch size"]
PerRow = Float[Array, "*batch"]

# Finite, so that a probability of zero times its logarithm is zero, in gradients too.
ILLEGAL_LOGIT = -1e30
LOG_STD_RANGE = (-20.0, 2.0)
_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


def _normal_log_density(z: Point) -> Point:
    return -0.5 * z**2 - _LOG_ROOT_TWO_PI


@jax.custom_vjp
def clip_log_std(log_std: Point) -> Point:
    """Unlike a plain clip, it passes the gradients that lead back in, so no spread gets stuck."""
    return jnp.clip(log_std, *LOG_STD_RANGE)


def _inward_gradient(log_std: Point, slope: Point) -> tuple[Point]:
    return (jnp.where((log_std - jnp.clip(log_std, *LOG_STD_RANGE)) * slope < 0, 0, slope),)


clip_log_std.defvjp(lambda log_std: (jnp.clip(log_std, *LOG_STD_RANGE), log_std), _inward_gradient)


def uniform_from(noise: Point) -> Point:
    """Spread standard normal noise evenly over the unit box."""
    return erf(noise / math.sqrt(2))


def exploration_noise(
    key: PRNGKeyArray, shape: tuple[int, ...], last_noise: Point | None, correlation: float | None
) -> tuple[Point, Point | None]:
    """Draw standard normal noise, and return it with the `last_noise` for the next step.

    With a `correlation`, it is an autoregressive process that settles at the standard normal.
    """
    fresh = jax.random.normal(key, shape)
    if last_noise is None or correlation is None:
        return fresh, last_noise
    noise = correlation * last_noise + jnp.sqrt(1 - correlation**2) * fresh
    return noise, noise


class Categorical(NamedTuple):
    """This is an independent choice in each branch."""

    log_probs: Float[Array, "*batch branch choices"]

    @classmethod
    def masked(
        cls, logits: Float[Array, "*b branch choices"], legal: Bool[Array, "..."] | None
    ) -> Self:
        """An illegal choice is never made, even from logits that have overflowed or are NaN."""
        if legal is None:
            return cls(jax.nn.log_softmax(logits))
        logits = jnp.where(legal, jnp.maximum(logits, ILLEGAL_LOGIT / 2), ILLEGAL_LOGIT)
        log_probs = jax.nn.log_softmax(logits)
        return cls(jnp.where(~legal & jnp.isnan(log_probs), -jnp.inf, log_probs))

    def sample(self, key: PRNGKeyArray) -> Int[Array, "*batch branch"]:
        return jax.random.categorical(key, self.log_probs)

    def greedy_action(self) -> Int[Array, "*batch branch"]:
        return jnp.argmax(self.log_probs, axis=-1)

    def log_prob(self, action: Int[Array, "*batch branch"]) -> PerRow:
        return gather(self.log_probs, action).sum(-1)

    def entropy(self) -> PerRow:
        return -(jnp.exp(self.log_probs) * self.log_probs).sum((-2, -1))

    def kl(self, other: "Categorical") -> PerRow:
        """Return KL(self ‖ other)."""
        return (jnp.exp(self.log_probs) * (self.log_probs - other.log_probs)).sum((-2, -1))


class Gaussian(NamedTuple):
    """This is a diagonal Gaussian. The core clips what falls outside the unit box."""

    mean: Point
    log_std: Point

    def sample(self, key: PRNGKeyArray) -> Point:
        return self.mean + jnp.exp(self.log_std) * jax.random.normal(key, self.mean.shape)

    def greedy_action(self) -> Point:
        return self.mean

    def log_prob(self, action: Point) -> PerRow:
        z = (action - self.mean) * jnp.exp(-self.log_std)
        return (_normal_log_density(z) - self.log_std).sum(-1)

    def entropy(self) -> PerRow:
        return (self.log_std + 0.5 + _LOG_ROOT_TWO_PI).sum(-1)

    def kl(self, other: "Gaussian") -> PerRow:
        """Return KL(self ‖ other)."""
        shift = (self.mean - other.mean) * jnp.exp(-other.log_std)
        log_ratio = self.log_std - other.log_std
        return (0.5 * (jnp.expm1(2 * log_ratio) + shift**2) - log_ratio).sum(-1)


class Hybrid(NamedTuple):
    """This is independent choices and a point. An action has them side by side, as floats."""

    choice: Categorical
    point: Gaussian

    def sample(self, key: PRNGKeyArray) -> Point:
        choice_key, point_key = jax.random.split(key)
        return jnp.concatenate([self.choice.sample(choice_key), self.point.sample(point_key)], -1)

    def greedy_action(self) -> Point:
        return jnp.concatenate([self.choice.greedy_action(), self.point.greedy_action()], axis=-1)

    def log_prob(self, action: Point) -> PerRow:
        picks, point = jnp.split(action, [self.choice.log_probs.shape[-2]], axis=-1)
        return self.choice.log_prob(picks.astype(jnp.int32)) + self.point.log_prob(point)

    def entropy(self) -> PerRow:
        return self.choice.entropy() + self.point.entropy()

    def kl(self, other: "Hybrid") -> PerRow:
        return self.choice.kl(other.choice) + self.point.kl(other.point)


class TanhGaussian(NamedTuple):
    """This is the tanh of a Gaussian (Haarnoja et al. 2018, appendix C)."""

    mean: Point
    log_std: Point

    def from_noise(self, z: Point) -> tuple[Point, PerRow]:
        """Return the sample that standard normal noise stands for, and its log-probability."""
        u = self.mean + jnp.exp(self.log_std) * z
        log_slope = 2 * (math.log(2) - u - jax.nn.softplus(-2 * u))  # ln(1 - tanh² u), stably
        return jnp.tanh(u), (_normal_log_density(z) - self.log_std - log_slope).sum(-1)

    def greedy_action(self) -> Point:
        return jnp.tanh(self.mean)


class TruncatedGaussian(NamedTuple):
    """This is a Gaussian cut off at ±1, with `location` between the two."""

    location: Point
    log_std: Point

    def _edges(self) -> tuple[Point, Point]:
        precision = jnp.exp(-self.log_std)
        return (-1 - self.location) * precision, (1 - self.location) * precision

    def from_noise(self, noise: Point) -> tuple[Point, PerRow]:
        """Sample by the inverse of the distribution function, so that the sample is
        differentiable.
        """
        low, high = (erf(edge / math.sqrt(2)) for edge in self._edges())
        quantile = low + (high - low) * (1 + uniform_from(noise)) / 2
        z = math.sqrt(2) * erfinv(jnp.clip(quantile, -1 + 1e-6, 1 - 1e-6))
        action = jnp.clip(self.location + jnp.exp(self.log_std) * z, -1, 1)
        return action, (_normal_log_density(z) - self.log_std - jnp.log((high - low) / 2)).sum(-1)

    def greedy_action(self) -> Point:
        """Return the mean, which lies nearer the middle than the location does."""
        low, high = self._edges()
        mass = (erf(high / math.sqrt(2)) - erf(low / math.sqrt(2))) / 2
        pull = jnp.exp(_normal_log_density(low)) - jnp.exp(_normal_log_density(high))
        return self.location + jnp.exp(self.log_std) * pull / mass
