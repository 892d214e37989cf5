"""What a run measures in its data before it learns."""

from typing import Any

import numpy as np

from canter.core.experience import ReturnRange
from canter.datasets.transitions import Transitions, chunks
from canter.maths.averages import Moments


def held_out(data: Transitions, share: float, seed: int) -> np.ndarray:
    """Return a flag for each row.

    Whole episodes go, since a step's neighbours would give it away.
    """
    episodes, rows = len(data.firsts), len(data.at)
    count = min(round(share * episodes), episodes - 1)
    if count == 0:  # too few for that, so the data's end goes
        return np.arange(rows) >= max(rows - round(share * rows), 1)
    return np.repeat(np.random.default_rng(seed).permutation(episodes) < count, data.sizes)


def moments(values: np.ndarray, rows: np.ndarray) -> Moments:
    origin = values[rows[0]].astype(float)  # so that a constant feature has exactly no variance
    total = squares = np.zeros_like(origin)
    for part in chunks(len(rows)):
        offsets = values[rows[part]] - origin
        total, squares = total + offsets.sum(0), squares + (offsets**2).sum(0)
    mean = total / len(rows)
    found = len(rows), origin + mean, np.maximum(squares / len(rows) - mean**2, 0)
    return Moments(*(np.asarray(x, np.float32) for x in found))  # type: ignore[arg-type]


def discounted_sums(data: Transitions, values: np.ndarray, gamma: float) -> np.ndarray:
    """Sum from the start of each episode up to each step, as online normalisation does."""
    sums, age = values.astype(float), np.arange(len(values)) - np.repeat(data.firsts, data.sizes)
    reach = 1  # each round doubles the steps that a sum covers
    while reach <= age.max():
        sums[reach:] += np.where(age[reach:] >= reach, gamma**reach * sums[:-reach], 0)
        reach *= 2
    return sums


def hindsight(data: Transitions, training: np.ndarray) -> dict[str, Any]:
    """Return the fields of a `DatasetStore` that say where each step lies in its episode."""
    earned = np.cumsum(data.rewards, dtype=float)
    return_to_go = (np.repeat(earned[data.lasts], data.sizes) - earned + data.rewards).astype(
        np.float32
    )
    known, wholes = return_to_go[training], return_to_go[data.firsts[training[data.firsts]]]
    return {
        "time": (np.arange(len(earned)) - np.repeat(data.firsts, data.sizes)).astype(np.int32),
        "return_to_go": return_to_go,
        "returns": ReturnRange(known.min(), known.max(), wholes.max()),
    }


def value_per_cost(data: Transitions, gamma: float) -> float:
    """Return the discounted cost at an episode's start, for each unit that the whole episode costs.

    It is measured in the data, since costs that come late weigh less. A critic bootstraps at a
    time limit, so there the episode is taken to go on at its mean cost.
    """
    firsts, sizes = data.firsts, data.sizes
    costs = data.costs if data.costs is not None and data.costs.min() >= 0 else None
    if costs is None or not costs.any():  # then they are taken to be spread evenly
        costs = np.ones(len(data.at), np.float32)
    discounted = 0.0
    for part in chunks(len(costs)):
        rows = np.arange(part.start, part.stop)
        discounted += (
            gamma ** (rows - firsts[np.searchsorted(firsts, rows, "right") - 1]) @ costs[part]
        )
    totals = np.add.reduceat(costs, firsts)
    if gamma < 1:
        beyond = gamma**sizes * totals / sizes / (1 - gamma)
        discounted += beyond[data.truncated[data.lasts]].sum()
    return float(discounted / totals.sum())
