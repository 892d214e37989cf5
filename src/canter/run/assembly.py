"""From options, and an environment or a data set, to a backend that is ready to run.

Every refusal comes in a constructor, and all compiling after it.
"""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import jax
import psutil

from canter.core.agent import Algorithm
from canter.core.errors import OptionError, suggestion
from canter.core.spec import Spec
from canter.envs.team_actions import AnyRule
from canter.run.acting import Actor, new_weights
from canter.run.backend import Backend
from canter.run.config import Settings
from canter.run.held_data import HeldData
from canter.run.learner import Learner, LearnerState, planned
from canter.run.runtime import KeyData, Stream, key_data
from canter.run.storage import named

BACKENDS = ("auto", "host", "compiled")


class Assembly(ABC):
    backend: str
    notes: list[str]  # for the user, before the run starts

    def __init__(
        self,
        algo: Algorithm,
        settings: Settings,
        spec: Spec,
        rule: AnyRule | None,
        data: HeldData | None,
    ):
        self._seed, self._data = settings.seed, data
        self._store = None if data is None else data.store
        self.data_digest = None if data is None else data.digest
        self.learner = Learner(planned(algo, settings.steps), spec, self._store)
        self.actor = Actor(self.learner.algo, spec, rule, self.learner.weights_like)
        self._state_like = jax.eval_shape(
            self.learner.init, self.learner.weights_like, key_data(0, Stream.LOOP)
        )
        _check_memory(self.learner, self._state_like)

    def fresh(self, given: dict[str, Any]) -> Backend:
        """`given` holds arrays by name, which replace those of the new weights."""
        learner = self.learner

        def first_state(model_key: KeyData, loop_key: KeyData, given: dict) -> LearnerState:
            weights = new_weights(learner.algo, learner.spec, model_key)
            arrays = [
                x.at[tuple(map(slice, given[name].shape))].set(given[name]) if name in given else x
                for name, x in named(weights).items()
            ]
            return learner.init(jax.tree.unflatten(jax.tree.structure(weights), arrays), loop_key)

        keys = (key_data(self._seed, stream) for stream in (Stream.MODEL, Stream.LOOP))
        measured = {} if self._data is None else self._data.statistics(learner)
        state = jax.jit(first_state)(*keys, measured | given)
        return self._labelled(self._started(learner.prepared(state, self._store)))

    def restored(self, path: Path) -> Backend:
        return self._labelled(self._restored(path))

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


def _check_memory(learner: Learner, state: LearnerState) -> None:
    available = psutil.virtual_memory().available
    parts = {
        "Replay": (state.replay, "buffer_size"),
        "A rollout": (learner.rollout_like, "n_envs, or the steps in a rollout"),
        "The model": (state.agent, "net_arch"),
        "A batch": (learner.batches_like, "batch_size"),
    }
    for name, (tree, option) in parts.items():
        needed = sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(tree))
        if needed > available:
            raise OptionError(
                f"{name} would take {needed / 1e9:,.1f} GB, but {available / 1e9:.1f} GB of memory "
                f"is free. Lower {option}."
            )
