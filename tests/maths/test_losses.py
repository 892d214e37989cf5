import jax
import jax.numpy as jnp
import pytest

from canter.maths.losses import clipped_surrogate, huber, q_learning_target

ZERO, ONE = jnp.zeros(1), jnp.ones(1)


def test_huber():
    errors = jnp.array([0.5, -3.0])
    assert huber(errors, 1.0).tolist() == [0.125, 2.5]
    assert huber(errors, None).tolist() == [0.125, 4.5]


def test_double_q_values_the_online_choice_with_the_target_network():
    online, target = jnp.array([[1.0, 2.0]]), jnp.array([[5.0, 3.0]])
    assert q_learning_target(ZERO, ONE, target, online, None) == 3
    assert q_learning_target(ZERO, ONE, target, target, None) == 5


def test_the_target_obeys_the_mask():
    q, legal = jnp.array([[1.0, 100.0]]), jnp.array([[True, False]])
    assert q_learning_target(ZERO, 0.9 * ONE, q, q, legal) == pytest.approx(0.9)


@pytest.mark.parametrize(
    ("ratio", "advantage", "objective", "slope"),
    [(1.5, 1, 1.2, 0), (1.5, -1, -1.5, -1), (0.5, 1, 0.5, 1), (0.5, -1, -0.8, 0)],
)
def test_the_clipped_objective(ratio, advantage, objective, slope):
    found = jax.value_and_grad(clipped_surrogate)(ratio, advantage, 0.2)
    assert found == pytest.approx((objective, slope))
