"""HDF5 files: those of D4RL, DSRL and d3rlpy, and any with usual names."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from canter.core.arrays import arrays_in, map_arrays
from canter.core.errors import DataError
from canter.datasets.ingest.raw_data import Pile, RawData, check_size, needing_extra, side_by_side
from canter.datasets.ingest.roles import Columns, assign, unused


@contextmanager
def read(path: Path, columns: Columns) -> Iterator[RawData]:
    """The arrays stay in the file until they are used, so that next observations never all load."""
    with needing_extra("reading HDF5"):
        import h5py
    try:
        with h5py.File(path, "r", locking=False) as file:
            by_episode = "num_episodes" in file and "observations" not in file
            yield _d3rlpy_episodes(file) if by_episode else _flat(file, columns)
    except (OSError, KeyError, RuntimeError) as error:
        raise DataError(f"it is cut off or damaged: {error}.") from error


def _tree(node: Any) -> Any:
    """A group stands for a Dict space."""
    if hasattr(node, "keys"):
        return {key: _tree(node[key]) for key in node}
    if node.dtype.kind not in "biuf" or not node.shape:
        raise DataError(f"its {node.name[1:]!r} is not an array of numbers.")
    return node


def _flat(file: Any, columns: Columns) -> RawData:
    names = list(file)
    nested = [
        f"{name}/{key}" for name in names if hasattr(file[name], "keys") for key in file[name]
    ]
    roles = assign(names + nested if columns else names, columns)
    nodes = {role: tuple(_tree(file[name]) for name in taken) for role, taken in roles.items()}
    check_size(sum(x.nbytes for _, x in arrays_in(nodes)))
    arrays = {role: side_by_side(role, [*parts]) for role, parts in nodes.items()}
    found = RawData("HDF5", arrays, unused=unused(names, roles))
    if {"episode_terminals", "terminals", "discrete_action"} <= set(names):
        # d3rlpy 1 also sets `terminals` on the row before an episode's last.
        if (
            arrays.keys() >= {"terminated", "done"}
            and arrays["done"].shape == arrays["terminated"].shape
        ):
            arrays["terminated"] = np.logical_and(arrays["terminated"], arrays["done"])
        if "version" not in names:
            _shift_rewards(arrays)
        if file["discrete_action"][()] and arrays["actions"].dtype.kind == "f":
            arrays["actions"] = np.asarray(arrays["actions"], np.int32)
        found.format, found.action_scale, found.unused = "d3rlpy HDF5", "env", []
    elif {"observations", "actions", "rewards", "terminals"} <= set(names):
        found.format = "DSRL HDF5" if "costs" in names else "D4RL HDF5"
    return found


def _shift_rewards(arrays: dict[str, Any]) -> None:
    """Before d3rlpy 1, a row has the reward for arriving, and an episode's last only closes it."""
    if not arrays.keys() >= {"terminated", "done"} or "next_observations" in arrays:
        raise DataError("it is from d3rlpy 0.x, and can only be read with its usual arrays.")
    last = np.append(np.ravel(arrays.pop("done"))[:-1] != 0, True)
    first = np.append(True, last[:-1])
    arrays["observations"] = np.asarray(arrays["observations"])[~(first & last)]
    arrays["actions"] = np.asarray(arrays["actions"])[~last]
    for role in ("rewards", "terminated"):
        arrays[role] = np.asarray(arrays[role])[~first]
    arrays["closed"] = last[~first]
    arrays["truncated"] = arrays["closed"] & (arrays["terminated"].ravel() == 0)


def _d3rlpy_episodes(file: Any) -> RawData:
    """d3rlpy 2 numbers its arrays by episode, and those of a Tuple observation once more."""

    def observations(episode: int) -> Any:
        name = f"observations_{episode}"
        parts: list[Any] = []
        while f"{name}_{len(parts)}" in file:
            parts.append(_tree(file[f"{name}_{len(parts)}"]))
        return tuple(parts) or _tree(file[name])

    piles = None
    for number in range(int(file["num_episodes"][()])):
        episode = {name: _tree(file[f"{name}_{number}"]) for name in ("actions", "rewards")}
        episode["observations"] = observations(number)
        check_size(sum(x.nbytes for _, x in arrays_in(episode)))
        if len({len(x) for _, x in arrays_in(episode)}) > 1:
            raise DataError(f"the arrays of episode {number} differ in length.")
        last = np.arange(len(episode["rewards"]))[::-1] == 0
        episode |= {"done": last, "terminated": last & bool(file[f"terminated_{number}"][()])}
        piles = piles or {k: map_arrays(lambda _, k=k: Pile(k), x) for k, x in episode.items()}
        map_arrays(lambda pile, x: pile.add(x[:]), piles, episode)
    return RawData("d3rlpy HDF5", map_arrays(Pile.array, piles or {}), action_scale="env")
