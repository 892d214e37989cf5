import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from canter.maths.bootstrap import estimate, interquartile_mean, mean


@given(st.lists(st.floats(-1e3, 1e3), min_size=1, max_size=30))
def test_the_interquartile_mean_trims_a_quarter_from_each_end(scores):
    expected = scipy.stats.trim_mean(scores, 0.25)
    assert interquartile_mean(np.array(scores)) == pytest.approx(expected, abs=1e-9)


def test_the_interval_of_a_mean_is_that_of_the_binomial():
    assert estimate(mean, np.repeat([0.0, 1.0], 10)) == pytest.approx((0.5, 0.3, 0.7))


def test_one_score_has_no_interval_and_order_does_not_matter():
    assert estimate(mean, np.array([3.0])) == (3, None, None)
    scores = np.array([1.0, 9, 4, 100, 5])
    assert estimate(interquartile_mean, scores) == estimate(interquartile_mean, scores[::-1])
