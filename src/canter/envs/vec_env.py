"""What the host backend and evaluation ask of a batch of environments."""

import random
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from canter.core.arrays import Tree
from canter.core.experience import Obs


class Outcome(NamedTuple):
    """This is one step of every env. For a team, an agent axis follows that of the envs."""

    reward: np.ndarray
    cost: np.ndarray | None  # None if no env reported one
    next_obs: Obs  # the true successors
    terminated: np.ndarray
    truncated: np.ndarray
    obs: Obs  # what to act on next: as `next_obs`, but for the envs that were reset

    @property
    def last(self) -> np.ndarray:
        """Tell whether each env's episode is over. A team's is when no agent is left to act."""
        if self.terminated.ndim == 1:
            return self.terminated | self.truncated
        return ~(self.next_obs.alive & ~self.truncated).any(-1)


class VecEnv(ABC):
    """This is a batch of environments, which start their next episodes by themselves."""

    size: int

    @abstractmethod
    def reset(self, seed: int) -> Obs:
        """Start every env afresh, env i with the seed `seed + i`."""

    @abstractmethod
    def step(self, actions: Tree, playing: np.ndarray | None = None) -> Outcome:
        """With `playing`, only those envs need to move, and none needs a next episode."""

    @abstractmethod
    def close(self) -> None:
        """Close the environments that Canter made. Closing twice is safe."""


def seed_global_generators(seed: int) -> None:
    """Home-made environments often draw from these in place of their own generator."""
    random.seed(seed)
    np.random.seed(seed % 2**32)


@contextmanager
def global_generators(seed: int) -> Iterator[None]:
    """Seed them for a while, and then put them back as they were."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    seed_global_generators(seed)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
