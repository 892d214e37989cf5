import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from canter.maths.distributions import (
    Categorical,
    Gaussian,
    Hybrid,
    TanhGaussian,
    TruncatedGaussian,
    clip_log_std,
)

KEY = jax.random.key(0)
NOISE = jax.random.normal(KEY, (20_000, 1))


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_large_masked_categorical(count):
    legal = jnp.zeros((500, 1, 1400), bool).at[..., [7, 700, 1399][:count]].set(True)
    logits = jax.random.uniform(KEY, legal.shape, minval=-50, maxval=50)
    policy = Categorical.masked(logits, legal)
    action = policy.sample(KEY)
    assert set(np.ravel([action, policy.greedy_action()]).tolist()) <= set([7, 700, 1399][:count])

    def objective(logits):
        policy = Categorical.masked(logits, legal)
        return (policy.entropy() + policy.log_prob(action)).sum()

    assert jnp.isfinite(jax.grad(objective)(logits)).all()
    even = Categorical.masked(jnp.where(legal, -50, logits), legal)
    assert np.asarray(even.entropy()) == pytest.approx(math.log(count), abs=1e-5)


def test_the_parts_of_a_categorical_are_independent():
    policy = Categorical(jnp.log(jnp.array([[0.25, 0.75], [0.5, 0.5]])))
    assert policy.log_prob(jnp.array([1, 0])) == pytest.approx(math.log(0.375))
    assert policy.entropy() == pytest.approx(stats.entropy([0.25, 0.75]) + math.log(2))


def test_gaussian():
    policy = Gaussian(jnp.array([1.0, -1.0]), jnp.log(jnp.array([0.5, 2.0])))
    exact = stats.norm([1, -1], [0.5, 2])
    assert policy.log_prob(jnp.zeros(2)) == pytest.approx(exact.logpdf(0).sum())
    assert policy.entropy() == pytest.approx(exact.entropy().sum())


def many(kind, location, spread):
    return kind(jnp.full((20_000, 1), location), jnp.full((20_000, 1), math.log(spread)))


@pytest.mark.parametrize("kind", [TanhGaussian, TruncatedGaussian])
def test_a_bounded_density_integrates_to_one(kind):
    action, log_prob = many(kind, 0.4, 0.6).from_noise(NOISE)
    order = np.argsort(action[:, 0])
    assert np.trapezoid(np.exp(log_prob)[order], action[order, 0]) == pytest.approx(1, abs=2e-3)


@pytest.mark.parametrize(("location", "spread"), [(0.8, 0.5), (-1.0, 0.05), (0.0, 7.0)])
def test_the_truncated_gaussian_is_scipys(location, spread):
    exact = stats.truncnorm((-1 - location) / spread, (1 - location) / spread, location, spread)
    policy = many(TruncatedGaussian, location, spread)
    action, log_prob = map(np.asarray, policy.from_noise(NOISE))
    assert log_prob == pytest.approx(exact.logpdf(action[:, 0]), abs=1e-3)
    assert stats.kstest(action[:, 0], exact.cdf).statistic < 0.015
    assert policy.greedy_action()[0, 0] == pytest.approx(exact.mean(), abs=1e-4)


@pytest.mark.parametrize(("kind", "edge"), [(TanhGaussian, 30.0), (TruncatedGaussian, 1.0)])
@pytest.mark.parametrize("log_std", [-20.0, 2.0])
def test_gradients_are_finite_at_the_extremes(kind, edge, log_std):
    def objective(parameters):
        action, log_prob = kind(*parameters).from_noise(jnp.array([[6.0], [6.0], [-0.5]]))
        return action.sum() + log_prob.sum()

    parameters = jnp.array([[[edge], [-edge], [0.0]], [[log_std]] * 3])
    assert jnp.isfinite(jax.grad(objective)(parameters)).all()


def test_a_clipped_spread_can_come_back_but_not_go_further():
    clipped, backward = jax.vjp(clip_log_std, jnp.array([-21.0, 0, 3]))
    assert clipped.tolist() == [-20, 0, 2]
    assert backward(jnp.ones(3))[0].tolist() == [0, 1, 1]
    assert backward(-jnp.ones(3))[0].tolist() == [-1, -1, 0]


def test_kl_divergences():
    narrow, wide = (
        Gaussian(jnp.array([m, 0.0]), jnp.log(jnp.array([s, 1.0]))) for m, s in [(1, 1), (0, 2)]
    )
    assert narrow.kl(wide) == pytest.approx(np.log(2) + 2 / 8 - 0.5)
    legal = jnp.array([[True, True, False]])
    even, skewed = (
        Categorical.masked(jnp.log(jnp.array([p])), legal) for p in ([1.0, 1, 9], [1.0, 3, 1])
    )
    assert even.kl(skewed) == pytest.approx(0.5 * np.log(2) + 0.5 * np.log(2 / 3))


def test_a_hybrid_is_the_product_of_its_two_parts():
    choice = Categorical.masked(jnp.zeros((1, 3)), jnp.array([[False, True, True]]))
    both = Hybrid(choice, Gaussian(jnp.array([0.5]), jnp.zeros(1)))
    assert both.greedy_action().tolist() == [1, 0.5]
    assert both.log_prob(jnp.array([2, 1.5])) == pytest.approx(np.log(0.5) + stats.norm.logpdf(1))
    assert both.entropy() == pytest.approx(np.log(2) + stats.norm.entropy())
    assert set(jax.vmap(both.sample)(jax.random.split(jax.random.key(0), 40))[:, 0].tolist()) == {
        1,
        2,
    }


@pytest.mark.parametrize("diverged", [np.nan, np.inf, -np.inf, -1e38])
def test_a_diverged_policy_still_makes_a_legal_choice(diverged):
    policy = Categorical.masked(jnp.array([[0, diverged]]), jnp.array([[False, True]]))
    assert policy.greedy_action() == policy.sample(jax.random.key(0)) == 1
