"""Scores over seeds: Agarwal et al. 2021, "Deep Reinforcement Learning at the Edge of the
Statistical Precipice".
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

Statistic = Callable[[np.ndarray], np.ndarray]  # over the last axis


class Estimate(NamedTuple):
    """With the ends of its 95% interval, which one score does not have."""

    value: float
    low: float | None
    high: float | None


def mean(scores: np.ndarray) -> np.ndarray:
    return scores.mean(-1)


def interquartile_mean(scores: np.ndarray) -> np.ndarray:
    """Without the lowest and the highest quarter, rounded down: under four, the plain mean."""
    count = scores.shape[-1]
    return np.sort(scores)[..., count // 4 : count - count // 4].mean(-1)


def estimate(statistic: Statistic, scores: np.ndarray, resamples: int = 10_000) -> Estimate:
    """By the percentile bootstrap. The same scores, in any order, give the same interval."""
    if len(scores) == 1:
        return Estimate(float(scores[0]), None, None)
    resampled = np.random.default_rng(0).choice(np.sort(scores), (resamples, len(scores)))
    low, high = np.percentile(statistic(resampled), [2.5, 97.5]).tolist()
    return Estimate(float(statistic(scores)), low, high)
