import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from canter.core.experience import Step
from canter.maths.returns import Trajectory, gae


def advantages(reward, value, next_value, terminated, truncated, gamma=0.9, gae_lambda=1.0):
    numbers = (jnp.array(x, float) for x in (reward, value, next_value))
    flags = (jnp.array(x, bool) for x in (terminated, truncated))
    reward, value, next_value = numbers
    steps = Step(None, None, reward, None, None, *flags, None)
    return gae(steps, value, next_value, gamma, gae_lambda)[0].tolist()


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


def trajectory(rewards, gamma, terminated=(), truncated=()):
    """`terminated` and `truncated` are the steps at which that happens."""
    ends, cuts = (np.isin(range(len(rewards)), at) for at in (terminated, truncated))
    return Trajectory(jnp.array(rewards, float), jnp.where(ends, 0, gamma), jnp.array(ends | cuts))


def test_monte_carlo_returns():
    found = trajectory([1, 1, 1, 8], 0.5, terminated=[2]).returns()
    assert found.tolist() == [1.75, 1.5, 1, 8]


def test_a2cs_advantages():
    found = advantages([1, 1], [0.5, 0.5], [0.5, 0.5], [0, 1], [0, 0], gae_lambda=0.5)
    assert found == pytest.approx([1.175, 0.5])


def test_n_step_returns_shorten_at_an_ending_and_at_the_last_step():
    steps = trajectory([1, 2, 4, 8, 16], 0.5, truncated=[2])
    assert steps.n_step_returns(jnp.full(5, 100.0), 2).tolist() == [27, 29, 54, 41, 66]


@pytest.mark.parametrize(("lambda_", "first"), [(0, 6), (0.5, 4.5), (1, 3)])
def test_q_lambda_mixes_one_step_and_whole_returns(lambda_, first):
    steps = trajectory([1, 4, 99], 0.5, terminated=[1])
    assert steps.lambda_returns(jnp.full(3, 10.0), lambda_).tolist() == [first, 4, 104]


@pytest.mark.parametrize(("ratios", "expected"), [([0.5, 1], [0.95, 1]), ([1, 1], [1.9, 1])])
def test_v_trace(ratios, expected):
    zeros, clipped = jnp.zeros(2), jnp.array(ratios, float)
    _, targets = trajectory([1, 1], 0.9).v_trace(zeros, zeros, clipped, clipped)
    assert targets.tolist() == pytest.approx(expected)


def test_v_trace_is_cut_between_episodes():
    zeros, ones = jnp.zeros(2), jnp.ones(2)
    found = trajectory([1, 50], 0.9, truncated=[0]).v_trace(zeros, 10 * ones, ones, ones)
    assert [part[0] for part in found] == pytest.approx([10, 10])


@pytest.mark.parametrize(("ratio", "expected"), [(0.5, 0.45), (3, 0.72)])
def test_retrace(ratio, expected):
    q, next_value, ratios = jnp.array([[7, 0.4], [0.2, 9], [0.1, ratio]])
    found = trajectory([0, 1], 0.9, terminated=[1]).retrace(q, next_value, ratios, 1.0)
    assert found.tolist() == pytest.approx([expected, 1], abs=1e-5)
