"""One step's actions and outcome, in memory that a parent shares with its workers."""

import mmap
from pathlib import Path
from typing import NamedTuple

import numpy as np

from canter.core.arrays import Tree, map_arrays
from canter.core.experience import Obs
from canter.envs.vec_env import Outcome

ALIGNMENT = 64  # bytes


class Place(NamedTuple):
    start: int
    shape: tuple[int, ...]
    dtype: np.dtype


class Layout:
    """This holds where each array lies in the file.

    It is settled by the first observation and actions.
    """

    def __init__(self, actions: Tree, obs: Obs, agent_axis: tuple[int, ...]):
        numbers, flags = (np.zeros((obs.rows, *agent_axis), kind) for kind in (float, bool))
        arrays = actions, (numbers, numbers, obs, flags, flags, obs)
        self.places: list[Place] = []
        self.size = 0
        self.numbered = map_arrays(self._place, arrays)

    def _place(self, array: np.ndarray) -> int:
        self.places.append(Place(self.size, array.shape, array.dtype))
        self.size += -(-array.nbytes // ALIGNMENT) * ALIGNMENT
        return len(self.places) - 1


class SharedStep:
    """It sees the rows of `env_ids`."""

    def __init__(self, path: Path, layout: Layout, env_ids: slice):
        with path.open("r+b") as file:
            memory = mmap.mmap(file.fileno(), layout.size)
        views = [np.ndarray(p.shape, p.dtype, memory, p.start)[env_ids] for p in layout.places]
        self._actions, outcome = map_arrays(views.__getitem__, layout.numbered)
        self._reward, self._cost, self._next_obs, self._terminated, self._truncated = outcome[:5]
        self._obs = outcome[5]

    def write_actions(self, actions: Tree) -> None:
        map_arrays(np.copyto, self._actions, actions)

    def read_actions(self) -> Tree:
        return map_arrays(np.copy, self._actions)

    def write_outcome(self, outcome: Outcome) -> None:
        self._reward[:], self._cost[:] = outcome.reward, 0 if outcome.cost is None else outcome.cost
        self._terminated[:], self._truncated[:] = outcome.terminated, outcome.truncated
        map_arrays(np.copyto, (self._next_obs, self._obs), (outcome.next_obs, outcome.obs))

    def read_outcome(self, *, with_cost: bool, restarted: bool) -> Outcome:
        next_obs = Obs(*map_arrays(np.copy, self._next_obs))
        return Outcome(
            self._reward.copy(),
            self._cost.copy() if with_cost else None,
            next_obs,
            self._terminated.copy(),
            self._truncated.copy(),
            Obs(*map_arrays(np.copy, self._obs)) if restarted else next_obs,
        )
