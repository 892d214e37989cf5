import jax
import jax.numpy as jnp
import pytest

from canter.maths import losses
from canter.maths.losses import clipped_surrogate, huber

ZERO, ONE = jnp.zeros(1), jnp.ones(1)


def test_huber():
    errors = jnp.array([0.5, -3.0])
    assert huber(errors, 1.0).tolist() == [0.125, 2.5]
    assert huber(errors, None).tolist() == [0.125, 4.5]


@pytest.mark.parametrize(
    ("ratio", "advantage", "objective", "slope"),
    [(1.5, 1, 1.2, 0), (1.5, -1, -1.5, -1), (0.5, 1, 0.5, 1), (0.5, -1, -0.8, 0)],
)
def test_the_clipped_objective(ratio, advantage, objective, slope):
    found = jax.value_and_grad(clipped_surrogate)(ratio, advantage, 0.2)
    assert found == pytest.approx((objective, slope))


def test_the_quantile_loss_weighs_each_side_by_its_level():
    # Levels 1/4 and 3/4. The errors are 3 and −1 for the first, and 1 and −3 for the second.
    loss = losses.quantile_huber(jnp.array([[0.0, 2.0]]), jnp.array([[3.0, -1.0]]), 1.0)
    assert loss.tolist() == [(0.25 * 2.5 + 0.75 * 0.5) / 2 + (0.75 * 0.5 + 0.25 * 2.5) / 2]


def test_the_expectile_loss():
    assert losses.expectile(jnp.array([2.0, -2.0]), 0.75).tolist() == [3, 1]


@pytest.mark.parametrize("x", [-3.0, -0.2, 0.0, 1.5])
def test_the_soft_chi_conjugate_is_the_maximum_that_it_claims(x):
    w = jnp.linspace(1e-4, 5, 50_000)
    gain = w * x - jnp.where(w < 1, w * (jnp.log(w) - 1) + 1, (w - 1) ** 2 / 2)
    assert losses.soft_chi_conjugate(jnp.array(x)) == pytest.approx(gain.max().item(), abs=1e-5)
    assert losses.soft_chi_ratio(jnp.array(x)) == pytest.approx(w[gain.argmax()].item(), abs=2e-3)
