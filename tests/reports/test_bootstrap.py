import numpy as np
import pytest

from canter.reports.bootstrap import estimate, interquartile_mean


def test_the_interquartile_mean_trims_a_quarter_from_each_end_rounded_down():
    assert interquartile_mean(np.array([100.0, 1, 2, 6, -50])) == 3
    assert interquartile_mean(np.array([1.0, 2, 6])) == 3


def test_the_interval_of_a_mean_is_that_of_the_binomial():
    assert estimate(np.mean, np.repeat([0.0, 1.0], 10)) == pytest.approx((0.5, 0.3, 0.7))


def test_one_score_has_no_interval_and_order_does_not_matter():
    assert estimate(np.mean, np.array([3.0])) == (3, None, None)
    scores = np.array([1.0, 9, 4, 100, 5])
    assert estimate(interquartile_mean, scores) == estimate(interquartile_mean, scores[::-1])
