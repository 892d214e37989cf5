"""Minari data sets, read and written through the Minari library."""

import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

from canter.core.arrays import arrays_in, map_arrays
from canter.core.errors import DataError, StorageError
from canter.core.spaces import map_leaves
from canter.datasets.ingest.raw_data import Pile, RawData, check_size, needing_extra
from canter.datasets.ingest.roles import Columns, listed, role_of
from canter.datasets.transitions import Spaces, Transitions
from canter.system.files import writing

METADATA = "metadata.json"
_IN_INFOS = {"costs": "cost", "masks": "action_mask"}


def _library() -> Any:
    with needing_extra("Minari"):
        import minari.data_collector
        import minari.dataset.minari_storage
        import minari.storage
    return minari


def is_id(name: str) -> bool:
    return re.fullmatch(r"([\w-]+/)*[\w-]+-v\d+", name) is not None


def is_part(file: Path) -> bool:
    return file.name in (METADATA, "main_data.hdf5") and file.with_name(METADATA).exists()


def locate(dataset_id: str, download: bool) -> Path:
    minari = _library()
    path = minari.storage.get_dataset_path(dataset_id)
    if not path.exists():
        if not download:
            root = minari.storage.get_dataset_path()
            raise DataError(
                f"there is no such file, and Minari has no such id in {root}. "
                "To fetch it, give download=True (or --download)."
            )
        try:
            with redirect_stdout(sys.stderr):
                minari.download_dataset(dataset_id)
        except Exception as error:
            raise DataError(f"Minari could not download it: {error}") from error
    return path


def _data_folder(path: Path) -> Path:
    """Find the data folder from a file in it, itself, the data set's folder, or one that holds just
    that.
    """
    if path.is_file() or (path / METADATA).exists():
        return path.parent if path.is_file() else path
    found = [
        file.parent for depth in range(4) for file in path.glob(f"{'*/' * depth}data/{METADATA}")
    ]
    if not found:
        raise DataError(f"it is a folder, but no Minari data set: it has no data/{METADATA}.")
    if len(found) > 1:
        names = sorted(str(folder.parent.relative_to(path)) for folder in found)
        raise DataError(f"it holds several Minari data sets. Name one: {listed(names)}.")
    return found[0]


def read(path: Path, columns: Columns) -> RawData:
    folder, minari = _data_folder(path).resolve(), _library()
    named = {role_of(role, "columns"): key for role, key in (columns or {}).items()}
    keys = _IN_INFOS | named
    if len(keys) > len(_IN_INFOS) or not all(isinstance(k, str | None) for k in keys.values()):
        raise DataError("with Minari, columns can only name one info each for costs and masks.")
    check_size(sum(file.stat().st_size for file in folder.rglob("*")))
    try:
        metadata = minari.dataset.minari_storage.MinariStorage.read_raw_metadata(folder)
        for name in {"observation_space", "action_space"} - metadata.keys():
            raise DataError(
                f"its {METADATA} has no {name}, so Minari would run the environment that it names. "
                "If you trust it, open it with Minari and save it again."
            )
        dataset = minari.MinariDataset(folder)
        piles = None
        for episode in _episodes(dataset):
            arrays = _episode(episode, keys)
            piles = piles or {k: map_arrays(lambda _, k=k: Pile(k), x) for k, x in arrays.items()}
            for role in piles.keys() ^ arrays.keys():
                raise DataError(f"only some episodes have {role}, as episode {episode.id} shows.")
            map_arrays(lambda pile, x: pile.add(np.asarray(x)), piles, arrays)
    except DataError:
        raise
    except Exception as error:  # Minari checks its files with assertions, or not at all
        raise DataError(f"it is damaged, or this Minari cannot read it: {error!r}.") from error
    for role in (role for role in named if named[role] and role not in (piles or {})):
        raise DataError(f"its infos have no {named[role]!r}.")
    spaces = dataset.observation_space, dataset.action_space
    limit = dataset.env_spec and dataset.env_spec.max_episode_steps
    return RawData("Minari", map_arrays(Pile.array, piles or {}), *spaces, "env", limit)


def _episodes(dataset: Any) -> Iterator[Any]:
    """Read a hundred episodes at a time, as HDF5 keeps a record of each until Minari closes the
    file.
    """
    indices = dataset.episode_indices
    for start in range(0, len(indices), 100):
        yield from dataset.iterate_episodes(indices[start : start + 100])


def _episode(episode: Any, keys: dict[str, Any]) -> dict[str, Any]:
    steps, infos = len(episode.rewards), episode.infos or {}
    arrays = {
        "observations": episode.observations,
        "actions": episode.actions,
        "rewards": np.asarray(episode.rewards, np.float32),
        "terminated": episode.terminations,
        "truncated": episode.truncations,
        "closed": np.arange(steps)[::-1] == 0,
    } | {role: infos[key] for role, key in keys.items() if key in infos}
    if "costs" in arrays:  # the first info is that of the reset
        costs = np.asarray(arrays["costs"], np.float32)
        arrays["costs"] = costs[1:] if len(costs) == steps + 1 else costs
    for role, tree in arrays.items():
        needed = steps + (role in ("observations", "masks"))
        for _, array in arrays_in(tree):
            if len(array) != needed or not steps:
                raise DataError(
                    f"episode {episode.id} has {len(array)} rows of {role}, but its {steps} steps "
                    f"need {needed}."
                )
    return arrays


def check_folder(path: Path) -> None:
    _library()
    if not is_id(path.name):
        raise StorageError(f"Minari needs a folder with a name such as my-data-v0, unlike {path}.")
    if path.exists():
        raise StorageError(f"{path} exists already, and a Minari data set needs a new folder.")


def write(path: Path, steps: Transitions, spaces: Spaces) -> None:
    minari = _library()
    check_folder(path)
    if ((steps.next_at[:-1] != steps.at[1:]) & ~(steps.terminated | steps.truncated)[:-1]).any():
        raise DataError("Minari holds whole episodes, but here the steps do not follow each other.")
    root, home = minari.storage.get_dataset_path().resolve(), path.resolve()
    dataset_id = home.relative_to(root).as_posix() if home.is_relative_to(root) else path.name
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial", dir=home.parent) as scratch:
            folder = Path(scratch, path.name)
            folder.mkdir()
            storage = minari.dataset.minari_storage.MinariStorage.new(
                folder / "data", spaces.observation, spaces.action, jpeg_encoding=False
            )
            storage.update_metadata(
                {"dataset_id": dataset_id, "minari_version": minari.__version__}
            )
            episodes = map(slice, steps.firsts, steps.lasts + 1)
            buffer = minari.data_collector.EpisodeBuffer
            storage.update_episodes(buffer(**_fields(steps, spaces, rows)) for rows in episodes)
            folder.rename(path)


def _fields(steps: Transitions, spaces: Spaces, rows: slice) -> dict[str, Any]:
    def typed(tree: Any, space: Any, at: Any) -> Any:
        return map_arrays(
            lambda x, leaf: x[at].astype(leaf.dtype), tree, map_leaves(lambda x: x, space)
        )

    seen, infos = np.append(steps.at[rows], steps.next_at[rows][-1]), {}
    if steps.costs is not None:
        infos["cost"] = np.append(0, steps.costs[rows])
    if steps.masks is not None:
        infos["action_mask"] = steps.masks[seen]
    return {
        "observations": typed(steps.observations, spaces.observation, seen),
        "actions": typed(steps.actions, spaces.action, rows),
        "rewards": steps.rewards[rows],
        "terminations": steps.terminated[rows],
        "truncations": steps.truncated[rows],
        "infos": infos,
    }
