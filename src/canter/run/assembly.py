"""From options, and an environment or a data set, to a backend that is ready to run.

Every refusal comes in a constructor, and all compiling after it.
"""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import jax

from canter.core.agent import Algorithm
from canter.core.errors import OptionError, suggestion
from canter.core.spec import Spec
from canter.envs.team_actions import AnyRule
from canter.maths.tracing import jit, shapes_of
from canter.run.acting import Actor, new_weights
from canter.run.backend import Backend
from canter.run.config import Settings
from canter.run.devices import Devices
from canter.run.held_data import HeldData
from canter.run.learner import Learner, LearnerState, planned
from canter.run.runtime import KeyData, Stream, key_data
from canter.run.storage import named

BACKENDS = ("auto", "host", "compiled", "envpool")


class Assembly(ABC):
    backend: str
    notes: list[str]  # for the user, before the run starts

    def __init__(
        self,
        algo: Algorithm,
        settings: Settings,
        devices: Devices,
        spec: Spec,
        rule: AnyRule | None,
        data: HeldData | None,
    ):
        if (getattr(algo, "batch_size", None) or 0) % devices.count:
            raise OptionError(
                f"The {devices.count} devices cannot share a batch equally. Make batch_size a "
                "multiple of world_size."
            )
        self._seed, self._data = settings.seed, data
        self.store = None if data is None else data.store
        self.data_digest = None if data is None else data.digest
        self.learner = Learner(planned(algo, settings.steps), spec, self.store)
        self.devices = devices.suited_to(self.learner.typical_product)
        self.actor = Actor(self.learner.algo, spec, rule, self.learner.weights_like)
        self.state_like = shapes_of(
            self.learner.init, self.learner.weights_like, key_data(0, Stream.LOOP)
        )
        self._new_state = jit(self._traced_new_state)
        _check_memory(self.learner, self.state_like, devices.free_bytes())

    def first_state(self, seed: int, given: dict[str, Any]) -> LearnerState:
        """`given` holds arrays by name, which replace those of the new weights."""
        keys = (key_data(seed, stream) for stream in (Stream.MODEL, Stream.LOOP))
        measured = {} if self._data is None else self._data.statistics(self.learner)
        return self.learner.prepared(self._new_state(*keys, measured | given), self.store)

    def fresh(self, given: dict[str, Any]) -> Backend:
        with self.devices.in_use():
            return self._labelled(self._started(self.first_state(self._seed, given)))

    def restored(self, path: Path) -> Backend:
        with self.devices.in_use():
            return self._labelled(self._restored(path))

    def _traced_new_state(self, model_key: KeyData, loop_key: KeyData, given: dict) -> LearnerState:
        weights = new_weights(self.learner.algo, self.learner.spec, model_key)
        arrays = [
            x.at[tuple(map(slice, given[name].shape))].set(given[name]) if name in given else x
            for name, x in named(weights).items()
        ]
        return self.learner.init(jax.tree.unflatten(jax.tree.structure(weights), arrays), loop_key)

    def _labelled(self, backend: Backend) -> Backend:
        backend.data_digest = self.data_digest
        return backend

    @abstractmethod
    def _started(self, state: LearnerState) -> Backend: ...

    @abstractmethod
    def _restored(self, path: Path) -> Backend: ...


def check_backend_name(wanted: str) -> None:
    if wanted not in BACKENDS:
        raise OptionError(f"There is no backend {wanted!r}. {suggestion(str(wanted), BACKENDS)}")


def bytes_in(tree: Any) -> int:
    return sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(tree))


def _check_memory(learner: Learner, state: LearnerState, available: int) -> None:
    parts = {
        "Replay": (state.replay, "buffer_size"),
        "A rollout": (learner.rollout_like, "n_envs, or the steps in a rollout"),
        "The model": (state.agent, "net_arch"),
        "A batch": (learner.batches_like, "batch_size"),
    }
    for name, (tree, option) in parts.items():
        needed = bytes_in(tree)
        if needed > available:
            raise OptionError(
                f"{name} would take {needed / 1e9:,.1f} GB, but {available / 1e9:.1f} GB of memory "
                f"is free. Lower {option}."
            )
