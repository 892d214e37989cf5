"""How a data set lies in memory: the one record of experience, with each observation held once."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from gymnasium import spaces

from canter.core.arrays import Tree

CHUNK = 2**16  # rows that are worked on at once, so that no step needs a second copy of the data

ActionScale = Literal["env", "unit"]


def chunks(rows: int) -> Iterator[slice]:
    return (slice(start, min(start + CHUNK, rows)) for start in range(0, rows, CHUNK))


class Transitions(NamedTuple):
    """This holds steps in order.

    The last of each episode is `terminated` or `truncated`, never both.
    """

    observations: Tree
    masks: np.ndarray | None  # one row for each observation
    at: np.ndarray  # the row of each step's observation
    next_at: np.ndarray  # and of its successor; after an unrecorded termination, `at` again
    actions: Tree  # as executed
    rewards: np.ndarray
    costs: np.ndarray | None
    terminated: np.ndarray
    truncated: np.ndarray
    # By episode. They include a last step that had to go for want of its next observation.
    returns: np.ndarray
    episode_costs: np.ndarray
    lengths: np.ndarray

    @property
    def lasts(self) -> np.ndarray:
        """Return the last row of each episode."""
        return np.flatnonzero(self.terminated | self.truncated)

    @property
    def sizes(self) -> np.ndarray:
        """Return the number of rows of each episode."""
        return np.diff(self.lasts, prepend=-1)

    @property
    def firsts(self) -> np.ndarray:
        return self.lasts + 1 - self.sizes


class Spaces(NamedTuple):
    """An inferred space is the smallest that holds the data, and gives way to an environment's."""

    observation: spaces.Space
    action: spaces.Space
    observations_inferred: bool = False
    actions_inferred: bool = False
    action_scale: ActionScale | None = "env"  # None if nothing says, and "env" is assumed
