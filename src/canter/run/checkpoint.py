"""A checkpoint: all of a run's state, in one file."""

from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from canter.core.files import read_header, reading, write_arrays
from canter.core.spec import Spec
from canter.core.team import spec_from_json
from canter.run.backend import Backend
from canter.run.config import Config
from canter.run.learner import LearnerState
from canter.run.migration.format_1 import read_upgraded
from canter.run.storage import filled, named

KIND = "checkpoint"
_RING, _FRAMES = "replay.steps.", "replay.images.frames."  # only their filled rows are stored


class Notes(NamedTuple):
    """What a checkpoint says besides its arrays."""

    spec: Spec
    steps: int
    metrics_bytes: int  # how much of metrics.jsonl was written by then
    reports_cost: bool
    data_digest: str | None
    run: str | None  # tells it from a checkpoint of the same shapes in another folder


def run_name(config: Config) -> str:
    return f"{config.algo.about.name} with the seed {config.settings.seed}"


def _tree(state: LearnerState, environments: Any) -> dict[str, Any]:
    return {**state._asdict(), "environments": environments}


def _is_key(x: Any) -> bool:
    return jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key)


def _without_keys(tree: Any) -> Any:
    """A user's environment may keep a random key in its state. It is stored as its words."""
    return jax.tree.map(lambda x: jax.random.key_data(x) if _is_key(x) else x, tree)


def save(path: Path, config: Config, backend: Backend, metrics_bytes: int) -> None:
    state = backend.state
    arrays = named(_tree(state, _without_keys(backend.environments())))
    if state.replay is not None:
        rows = int(state.replay.filled)
        arrays |= {n: np.asarray(x)[:rows] for n, x in arrays.items() if n.startswith(_RING)}
        if images := state.replay.images:
            for index, (frames, ring) in enumerate(zip(images.frames, images.rings, strict=True)):
                arrays[f"{_FRAMES}{index}"] = np.asarray(frames)[: int(ring.filled)]
    notes = Notes(
        backend.learner.spec,
        backend.steps,
        metrics_bytes,
        backend.reports_cost,
        backend.data_digest,
        run_name(config),
    )
    write_arrays(path, KIND, notes._asdict() | {"spec": notes.spec.to_json()}, arrays)


def read_notes(path: Path) -> Notes:
    header = read_header(path, KIND)
    with reading(path, KIND):
        spec = spec_from_json(header["spec"])
        counts = int(header["steps"]), int(header["metrics_bytes"])
        return Notes(
            spec, *counts, header["reports_cost"], header["data_digest"], header.get("run")
        )


def restore(path: Path, state_like: LearnerState, environments: Any) -> tuple[LearnerState, Any]:
    """`environments` lends its structure, and the kind of any random keys in it."""
    arrays, like = read_upgraded(path, KIND), _tree(state_like, _without_keys(environments))
    for name, wanted in named(like).items():
        if name.startswith("tally.") and name not in arrays:  # a metric newer than the file
            arrays[name] = np.zeros(wanted.shape, wanted.dtype)
        elif name.startswith((_RING, _FRAMES)) and name in arrays and arrays[name].ndim:
            missing = max(wanted.shape[0] - len(arrays[name]), 0)
            arrays[name] = np.pad(arrays[name], [(0, missing)] + [(0, 0)] * (arrays[name].ndim - 1))
    tree = jax.device_put(filled(like, arrays, path))
    environments = jax.tree.map(
        lambda x, words: jax.random.wrap_key_data(words, dtype=x.dtype) if _is_key(x) else words,
        environments,
        tree.pop("environments"),
    )
    return LearnerState(**tree), environments
