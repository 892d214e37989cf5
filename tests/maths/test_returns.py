import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from canter.maths.returns import generalized_advantages


def advantages(reward, value, next_value, terminated, truncated, gamma=0.9, gae_lambda=1.0):
    numbers = (jnp.array(x, float) for x in (reward, value, next_value))
    flags = (jnp.array(x, bool) for x in (terminated, truncated))
    return generalized_advantages(*numbers, *flags, gamma, gae_lambda).tolist()


@pytest.mark.parametrize(("final", "expected"), [(0, [1.9, 1, 100]), (10, [10, 10, 100])])
def test_nothing_leaks_back_across_a_time_limit(final, expected):
    found = advantages([1, 1, 100], [0, 0, 0], [0, final, 55], [0, 0, 1], [0, 1, 0])
    assert found == pytest.approx(expected)


def test_termination_wins_when_both_flags_are_set():
    assert advantages([1], [0], [np.nan], [1], [1]) == [1]


number = st.floats(-5, 5, width=32)
step = st.tuples(number, number, number, st.booleans(), st.booleans())


@given(st.lists(step, min_size=6, max_size=6), st.floats(0, 1), st.floats(0, 1))
def test_advantages_are_the_discounted_errors_to_the_end_of_the_episode(steps, gamma, lam):
    expected = []
    for start in range(len(steps)):
        total = 0
        for k, (reward, value, next_value, terminated, truncated) in enumerate(steps[start:]):
            total += (gamma * lam) ** k * (reward + gamma * next_value * (not terminated) - value)
            if terminated or truncated:
                break
        expected.append(total)
    assert advantages(*zip(*steps, strict=True), gamma, lam) == pytest.approx(expected, abs=1e-4)
