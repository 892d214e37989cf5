"""What the loop asks of a backend. Backends differ only in where experience comes from."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from canter.core.errors import CanterError, NumericalError
from canter.engine.learner import LearnerState
from canter.engine.parts import Engine
from canter.jaxutil import counter
from canter.jaxutil.hyperparameters import pack_hyperparameters
from canter.jaxutil.named_arrays import arrays_by_name
from canter.jaxutil.packing import Packing
from canter.policy.function import Weights

Part = TypeVar("Part")

SECONDS_BETWEEN_PAUSES = 0.5
LONGEST_CALL = 2**24  # in iterations or updates


def next_allowance(allowance: np.ndarray, done: np.ndarray, seconds: float) -> np.ndarray:
    """Return how much work fits between two pauses, given that `done` took `seconds`."""
    affordable = done * SECONDS_BETWEEN_PAUSES / seconds
    grown = np.clip(affordable, 1, np.minimum(8 * allowance, LONGEST_CALL))
    return np.where(done > 0, grown, allowance).astype(np.int32)


class Backend(ABC):
    reports_cost: bool

    def __init__(self, engine: Engine, steps: int):
        self.engine, self.steps = engine, steps
        self.learner, self.devices = engine.learner, engine.devices
        # False while a call has the arrays, and for good if it fails.
        self.is_intact = True

    @abstractmethod
    def read(self, pick: Callable[[LearnerState], Part]) -> Part:
        """Return a part of the run's state, which is valid until the next `advance`."""

    @abstractmethod
    def advance(self, until: int, stopping: Callable[[], bool]) -> None:
        """Run whole iterations until `until` steps are reached, or it is time for a pause."""

    @abstractmethod
    def _clear_metrics(self) -> None: ...

    @property
    def state(self) -> LearnerState:
        return self.read(lambda state: state)

    def rollout_state(self) -> Any:
        """Return the state of the episodes in progress, where a checkpoint can hold it."""
        return None

    def validation_errors(self) -> dict[str, float]:
        return {}

    def weights(self) -> Weights:
        """Return a copy of the weights, which later training leaves alone."""
        return jax.tree.map(np.array, self.read(lambda state: state.weights))

    def take_metrics(self) -> dict[str, float]:
        """Return the means since this was last called."""
        row = self.read(lambda state: state.metrics).means(with_cost=self.reports_cost)
        self._clear_metrics()
        return row

    def check_finite(self) -> None:
        """Look at the weights before a save, as a gradient can overflow while its loss does not."""
        agent, normalizer = self.read(lambda state: (state.agent, state.normalizer))
        for name, array in arrays_by_name({"agent": agent, "normalizer": normalizer}).items():
            if jnp.issubdtype(array.dtype, jnp.floating) and not np.isfinite(array).all():
                self.is_intact = False
                raise NumericalError(f"At step {self.steps}: {name} became NaN or infinite.")

    def raise_for_losses(self) -> NoReturn:
        self.read(lambda state: state.metrics).check_finite()
        raise NumericalError("The losses are too large for float32.")

    @contextmanager
    def locating_errors(self, place: Callable[[], str]) -> Iterator[None]:
        """Begin the message of an error with where in the run it happened."""
        try:
            yield
        except CanterError as error:
            raise type(error)(f"At {place()}: {error}") from error.__cause__

    def describe_step(self, steps_before: int, tick: int) -> str:
        n_envs = self.learner.n_envs
        each = steps_before // n_envs + tick + 1
        if n_envs == 1:
            return f"step {each}"
        return f"step {each} of each env ({steps_before + (tick + 1) * n_envs} in all)"


class SingleRunBackend(Backend):
    """It holds the state of one run, as a list of blocks that compiled calls take over."""

    def __init__(self, engine: Engine, state: LearnerState, packing: Packing):
        super().__init__(engine, counter.read(state.steps))
        self._packing = packing
        self._hyperparameters, self._blocks, self._store = engine.devices.put(
            (pack_hyperparameters(engine.algo), packing.pack(state), engine.store)
        )

    def read(self, pick: Callable[[LearnerState], Part]) -> Part:
        return pick(self._packing.unpack(self._blocks))

    def _clear_metrics(self) -> None:
        state = self.state
        self._blocks = self._packing.pack(state._replace(metrics=state.metrics.cleared()))
