"""A checkpoint: all of a run's state, in one file."""

import math
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from canter.core.spec import Spec
from canter.core.team import spec_from_json
from canter.engine.backends.base import Backend
from canter.engine.learner import LearnerState
from canter.jaxutil.keys import is_key
from canter.jaxutil.named_arrays import arrays_by_name, tree_from_arrays
from canter.runs.config import Config
from canter.runs.migration.format_1 import read_upgraded, renamed
from canter.system.files import opened, read_header, reading, write_arrays

KIND = "checkpoint"
_RING, _FRAMES = "replay.steps.", "replay.images.frames."  # only their filled rows are stored
BYTES_AT_ONCE = 2**25


class Header(NamedTuple):
    """This holds what a checkpoint says besides its arrays."""

    spec: Spec
    steps: int
    metrics_bytes: int  # how much of metrics.jsonl was written by then
    reports_cost: bool
    data_digest: str | None
    run: str | None  # tells it from a checkpoint of the same shapes in another folder
    row_is_due: bool  # the evaluation at this step was cut short


def run_name(config: Config) -> str:
    return f"{config.algo.about.name} with the seed {config.settings.seed}"


def _tree(state: LearnerState, rollout_state: Any) -> dict[str, Any]:
    return {**state._asdict(), "environments": rollout_state}


def _without_keys(tree: Any) -> Any:
    """A user's environment may keep a random key in its state. It is stored as its words."""
    return jax.tree.map(lambda x: jax.random.key_data(x) if is_key(x) else x, tree)


def save(
    path: Path, config: Config, backend: Backend, metrics_bytes: int, row_is_due: bool
) -> None:
    state = backend.state
    arrays = arrays_by_name(_tree(state, _without_keys(backend.rollout_state())))
    if state.replay is not None:
        rows = int(state.replay.filled)
        arrays |= {n: np.asarray(x)[:rows] for n, x in arrays.items() if n.startswith(_RING)}
        if images := state.replay.images:
            for index, (frames, ring) in enumerate(zip(images.frames, images.rings, strict=True)):
                arrays[f"{_FRAMES}{index}"] = np.asarray(frames)[: int(ring.filled)]
    header = Header(
        backend.engine.spec,
        backend.steps,
        metrics_bytes,
        backend.reports_cost,
        backend.engine.data_digest,
        run_name(config),
        row_is_due,
    )
    write_arrays(path, KIND, header._asdict() | {"spec": header.spec.to_json()}, arrays)


def read_checkpoint_header(path: Path) -> Header:
    stored = read_header(path, KIND)
    with reading(path, KIND):
        spec = spec_from_json(stored["spec"])
        counts = int(stored["steps"]), int(stored["metrics_bytes"])
        run, row_is_due = stored.get("run"), bool(stored.get("row_is_due"))
        return Header(spec, *counts, stored["reports_cost"], stored["data_digest"], run, row_is_due)


def restore(
    path: Path, algo: str, state_like: LearnerState, rollout_state: Any
) -> tuple[LearnerState, Any]:
    """`rollout_state` lends its structure, and the kind of any random keys in it."""
    like = _tree(state_like, _without_keys(rollout_state))
    rings = {
        name: x for name, x in arrays_by_name(like).items() if name.startswith((_RING, _FRAMES))
    }
    with opened(path, KIND) as file:
        names = {old: renamed(algo, old) for old in file.offset_keys()}
        names = {old: name for old, name in names.items() if name in rings}
        arrays = {name: _ring(file, old, rings[name]) for old, name in names.items()}
    arrays |= read_upgraded(path, KIND, algo, but=names)
    for name, wanted in arrays_by_name(like).items():
        if name.startswith("metrics.") and name not in arrays:  # a metric newer than the file
            arrays[name] = np.zeros(wanted.shape, wanted.dtype)
    tree = jax.device_put(tree_from_arrays(like, arrays, path))
    rollout_state = jax.tree.map(
        lambda x, words: jax.random.wrap_key_data(words, dtype=x.dtype) if is_key(x) else words,
        rollout_state,
        tree.pop("environments"),
    )
    return LearnerState(**tree), rollout_state


def _ring(file: Any, name: str, wanted: Any) -> Any:
    """A large one is read in parts, so that the replay buffer is never held twice."""
    stored = file.get_slice(name)
    shape = tuple(stored.get_shape())
    if not shape or shape[1:] != wanted.shape[1:] or shape[0] > wanted.shape[0]:
        return file.get_tensor(name)  # for `filled` to refuse
    rows = max(BYTES_AT_ONCE // max(math.prod(shape[1:]) * wanted.dtype.itemsize, 1), 1)
    if wanted.shape[0] <= rows:
        padding = [(0, wanted.shape[0] - shape[0])] + [(0, 0)] * (len(shape) - 1)
        return np.pad(file.get_tensor(name), padding)
    ring = jnp.zeros(wanted.shape, wanted.dtype)
    for start in range(0, shape[0], rows):
        ring = _written(
            ring, stored[start : min(start + rows, shape[0])], start
        ).block_until_ready()
    return ring


@partial(jax.jit, donate_argnums=0)
def _written(ring: Array, rows: Array, start: int) -> Array:
    return jax.lax.dynamic_update_slice_in_dim(ring, rows, start, 0)
