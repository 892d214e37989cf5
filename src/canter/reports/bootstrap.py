"""Scores over seeds: Agarwal et al. 2021, "Deep Reinforcement Learning at the Edge of the
Statistical Precipice".
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from canter.system.display import readable

Statistic = Callable[..., Any]  # takes scores and an `axis`

interquartile_mean = partial(stats.trim_mean, proportiontocut=0.25)


class Estimate(NamedTuple):
    """It has the ends of its 95% interval, unless it comes from one score."""

    value: float
    low: float | None
    high: float | None

    def __str__(self) -> str:
        if self.low is None or self.high is None:
            return readable(self.value)
        return f"{readable(self.value)} ({readable(self.low)} to {readable(self.high)})"


def estimate(statistic: Statistic, scores: np.ndarray, resamples: int = 10_000) -> Estimate:
    """Take the percentile bootstrap. The same scores, in any order, give the same interval."""
    if len(scores) == 1:
        return Estimate(float(scores[0]), None, None)
    result = stats.bootstrap(
        (np.sort(scores),), statistic, n_resamples=resamples, method="percentile", rng=0
    )
    return Estimate(float(statistic(scores)), *map(float, result.confidence_interval))
