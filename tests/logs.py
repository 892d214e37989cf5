"""Data sets for tests."""

from pathlib import Path

import numpy as np
import pytest

import canter

SHARED = Path(__file__).parents[2] / "shared" / "data"
needs_shared_data = pytest.mark.skipif(not SHARED.exists(), reason="the real files are absent")


def bandit(actions, rewards, costs=None, action_space=(-1, 1), observations=None):
    """Episodes of one step, by default all from the observation 0."""
    count = len(actions)
    return canter.Dataset.from_arrays(
        np.zeros(count, int) if observations is None else observations,
        actions,
        rewards,
        costs=costs,
        terminated=np.ones(count, bool),
        action_space=action_space,
    )
