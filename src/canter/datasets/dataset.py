"""A data set, as users hold it."""

import hashlib
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from gymnasium import Space

from canter.core.arrays import arrays_in, map_arrays
from canter.core.errors import DataError, OptionError
from canter.core.options import Natural, Options
from canter.core.parts import from_sorted, mask_width, sorting_order
from canter.datasets import fitting, merging
from canter.datasets.alignment import ALIGNED, Names, aligned
from canter.datasets.formats import minari, native
from canter.datasets.ingest.building import build
from canter.datasets.ingest.endings import Endings
from canter.datasets.ingest.raw_data import RawData
from canter.datasets.ingest.roles import role_of
from canter.datasets.precision import as_float32
from canter.datasets.transitions import ActionScale, Spaces, Transitions
from canter.system.files import check_replaceable
from canter.system.paths import PathLike, as_path

_TUPLES = "Give rows as a list, since a tuple stands for the parts of a Tuple space."


class DataWarning(UserWarning):
    """This is something that had to be assumed about a data set."""


class Reading(Options):
    """This holds what settles the things that arrays leave open."""

    endings: Literal["terminated", "truncated"] | Natural | None = None
    action_scale: ActionScale | None = None
    action_space: Any = None
    observation_space: Any = None


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Messages from below speak of "it"."""
    try:
        yield
    except DataError as error:
        raise DataError(f"{subject}: {error}") from error.__cause__


class Dataset:
    """This is logged episodes. Make one with `load_dataset`, `record`, `from_arrays` or `merge`.

    Attributes:
        n_transitions, n_episodes: Its size.
        n_terminal: The episodes that terminated. The others were cut short.
        returns, costs, lengths: One undiscounted entry for each episode.
        reports_cost: Whether it has costs. If not, `costs` are zero.
        observation_space, action_space: As declared, or else the smallest that hold the data.
        columns: If it came from a table, the names of its columns in their order, by role.
        notes: What had to be assumed in reading it.
    """

    def __init__(self, steps: Transitions, spaces: Spaces, found: RawData):
        self.transitions, self.spaces, self.raw = steps, spaces, found
        self.n_transitions, self.n_episodes = len(steps.at), len(steps.returns)
        self.n_terminal = int(steps.terminated.sum())
        self.returns, self.costs, self.lengths = steps.returns, steps.episode_costs, steps.lengths
        self.reports_cost = steps.costs is not None
        self.observation_space, self.action_space = spaces.observation, spaces.action
        self.columns, self.notes = found.columns, tuple(found.notes)

    @classmethod
    def from_arrays(
        cls,
        observations: Any = None,
        actions: Any = None,
        rewards: Any = None,
        *,
        observation_space: Any = None,
        action_space: Any = None,
        endings: Endings = None,
        action_scale: ActionScale | None = None,
        **more: Any,
    ) -> Self:
        """Make one from arrays with one row for each step, episode after episode. They are copied.

        `more` takes `terminated`, `truncated`, `next_observations`, `costs`, `masks`, and the
        other names in docs/data.md. In place of `next_observations`, `observations` may hold one
        more row for each episode. The other keywords are those of `load_dataset`.
        """
        reading = Reading(
            endings=endings,
            action_scale=action_scale,
            action_space=action_space,
            observation_space=observation_space,
        )
        arrays: dict[str, Any] = {}
        given = {"observations": observations, "actions": actions, "rewards": rewards}
        with about("Cannot make a data set"):
            for name, value in [*given.items(), *more.items()]:
                role = role_of(name, "from_arrays")
                if value is not None:
                    if role in arrays:
                        raise OptionError(f"from_arrays was given {role} twice, once as {name}.")
                    arrays[role] = _copied(role, value)
            made = cls.from_raw(RawData("arrays", arrays), reading)
        return made._warn_of_notes("The data set")

    @classmethod
    def merge(cls, *datasets: Any) -> Self:
        """Join all the episodes of several data sets, in order. It also takes one list of them.

        Tables are aligned by the names of their columns.
        """
        if len(datasets) == 1 and isinstance(datasets[0], list | tuple):
            datasets = tuple(datasets[0])
        if not datasets or not all(isinstance(one, Dataset) for one in datasets):
            raise OptionError("merge takes one or more data sets, as load_dataset returns them.")
        found = RawData("merged", {}, columns=next((d.columns for d in datasets if d.columns), {}))
        parts = []
        for number, dataset in enumerate(datasets, 1):
            with about(f"Cannot merge the data sets, as number {number} differs"):
                parts.append(dataset.aligned_with(found.columns))
        with about("Cannot merge the data sets"):
            steps, spaces = merging.merged([(d.transitions, d.spaces) for d in parts], found.notes)
        made = cls(steps, spaces, found)._warn_of_notes("The merged data set")
        made.notes = tuple(dict.fromkeys(n for one in (*datasets, made) for n in one.notes))
        return made

    def arrays(self) -> dict[str, Any]:
        """Return copies, with one row for each transition, under the names that `from_arrays`
        takes.
        """
        steps = self._as_given()
        found = {
            name: map_arrays(np.copy, getattr(steps, name))
            for name in ("actions", "rewards", "costs", "terminated", "truncated")
        }
        for prefix, rows in (("", steps.at), ("next_", steps.next_at)):
            seen = map_arrays(lambda x, rows=rows: x[rows], (steps.observations, steps.masks))
            found[f"{prefix}observations"], found[f"{prefix}masks"] = seen
        return {name: value for name, value in found.items() if value is not None}

    def save(self, path: PathLike, *, format: str = "canter", overwrite: bool = False) -> None:
        """Write one file or, with `format="minari"`, a new folder named like `my-data-v0`.

        It replaces a data set in Canter's format, and any other file only with `overwrite`.
        """
        if format not in ("canter", "minari"):
            raise OptionError(f'format must be "canter" or "minari", not {format!r}.')
        with about(f"Cannot write {path}"):
            if format == "minari":
                minari.write(as_path(path), self._as_given(), self.spaces)
                if dropped := self.lengths.sum() - self.n_transitions:
                    told = f"{dropped:,} last steps have no next observation, which Minari needs."
                    warnings.warn(f"{told} The returns in {path} lack them.", stacklevel=2)
            else:
                check_replaceable(as_path(path), native.KIND, overwrite)
                native.write(as_path(path), self.transitions, self.spaces, self.notes, self.columns)

    def _as_given(self) -> Transitions:
        """Return the transitions with their masks in the action space's own order."""
        if (masks := self.transitions.masks) is None:
            return self.transitions
        return self.transitions._replace(
            masks=from_sorted(masks, sorting_order(self.action_space, mask_width))
        )

    def aligned_with(self, columns: Names) -> Self:
        steps = aligned(self.transitions, self.columns, columns)
        named = self.columns | {role: columns[role] for role in ALIGNED if role in columns}
        if steps is self.transitions:
            return self
        spaces = self.spaces
        if spaces.actions_inferred:
            spaces = spaces._replace(action=fitting.inferred(steps, spaces.action_scale)[1].action)
        return type(self)(steps, spaces, replace(self.raw, columns=named))

    @classmethod
    def from_raw(cls, found: RawData, reading: Reading) -> Self:
        seen = found.arrays.get("observations")
        masks = found.arrays.get(
            "masks", seen.get("action_mask") if isinstance(seen, dict) else None
        )
        by_position = masks is not None and not isinstance(masks, dict)
        del seen, masks
        steps = build(found.arrays, reading.endings, found.notes)
        if found.action_scale == "unit" and reading.action_scale is None:
            found.notes.append(
                "Assumed: its actions run from −1 to 1, to be stretched to the action space. To "
                'settle it, give action_scale="unit" or "env".'
            )
        steps, spaces = fitting.inferred(steps, reading.action_scale or found.action_scale)
        if by_position:
            given = reading.action_space, found.action_space, spaces.action
            steps = fitting.with_sorted_masks(steps, next(x for x in given if isinstance(x, Space)))
        declared = found.observation_space, found.action_space
        if declared != (None, None):
            steps, spaces = fitting.fitted(steps, spaces, *declared, found.notes)
        return cls._in_spaces(steps, spaces, found, reading)

    @classmethod
    def _in_spaces(
        cls, steps: Transitions, spaces: Spaces, found: RawData, reading: Reading
    ) -> Self:
        observed = fitting.as_space(reading.observation_space, "observation_space")
        acted = fitting.as_space(reading.action_space, "action_space")
        if not isinstance(reading.action_space, type(acted)):
            acted = fitting.widened(acted, steps.actions)
        return cls(*fitting.fitted(steps, spaces, observed, acted, found.notes), found)

    def fitted_to(self, observation_space: Any, action_space: Any) -> Self:
        reading = Reading(observation_space=observation_space, action_space=action_space)
        with about("The data set does not fit the environment"):
            made = self._in_spaces(
                self.transitions, self.spaces, RawData("", {}, columns=self.columns), reading
            )
        return made._warn_of_notes("The data set")

    def _warn_of_notes(self, subject: str) -> Self:
        for note in self.notes:
            warnings.warn(f"{subject}: {note}", DataWarning, stacklevel=3)
        return self

    def digest(self) -> str:
        """Hash the data with its observations in float32, so that it does not matter how they are
        held.
        """
        digest, steps = hashlib.sha256(), self.transitions
        seen = map_arrays(lambda x: as_float32(x) if x.dtype.kind == "f" else x, steps.observations)
        for _, array in arrays_in(tuple(steps._replace(observations=seen))):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def __repr__(self) -> str:
        return f"<canter.Dataset: {self.n_transitions:,} transitions, {self.n_episodes:,} episodes>"


def _copied(role: str, value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _copied(role, part) for key, part in value.items()}
    if isinstance(value, tuple) and role.endswith(("observations", "actions", "masks")):
        return tuple(_copied(role, part) for part in value)
    if isinstance(value, list) and value and isinstance(value[0], Mapping):
        if not all(isinstance(row, Mapping) and row.keys() == value[0].keys() for row in value):
            raise DataError(f"the rows of its {role} differ in their keys.")
        return {key: _copied(role, [row[key] for row in value]) for key in value[0]}
    try:
        array = np.array(value, copy=None if role.startswith("next_") else True)
    except ValueError:
        raise DataError(f"the rows of its {role} differ in length.") from None
    if array.ndim == 0:
        raise DataError(f"its {role} must be arrays, not {value!r}. {_TUPLES}")
    return array
