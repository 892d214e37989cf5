"""Runs of one compiled program, stacked along a new axis and advanced together."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool

from canter.datasets.store import DatasetStore
from canter.engine.backends.base import Backend, Part
from canter.engine.backends.compiled import Pace, raise_for_fault
from canter.engine.backends.iteration import Carry, Iteration, RolloutState
from canter.engine.learner import LearnerState
from canter.jaxutil import counter
from canter.jaxutil.hyperparameters import Hyperparameters, pack_hyperparameters
from canter.jaxutil.keys import is_key


class RunStart(NamedTuple):
    iteration: Iteration
    state: LearnerState
    rollout_state: RolloutState


class VmappedRuns:
    """Its runs differ only in their states and real-valued options, and are at the same step."""

    def __init__(self, starts: list[RunStart]):
        self._iteration, engine = starts[0].iteration, starts[0].iteration.engine
        self._pace = Pace(engine)
        self.steps, self.round = counter.read(starts[0].state.steps), 0
        self.active = np.ones(len(starts), bool)  # the others are computed, and ignored
        self.reported = np.zeros(len(starts), bool)  # their metrics count as cleared
        parts = [(pack_hyperparameters(own.engine.algo), *states) for own, *states in starts]
        self._devices = engine.devices.suited_to(len(starts) * engine.learner.typical_product)
        self._hyperparameters, self.state, self.rollout_state, self._store = self._devices.put(
            (*jax.tree.map(_stack, *parts), engine.store)
        )
        self._compile()
        self.backends = [VmappedBackend(self, row, x.iteration) for row, x in enumerate(starts)]

    def advance(self, until: int) -> None:
        if self._iteration.rule_fingerprints() != self._rule:
            self._compile()
        carry = self._run(*self._arguments(self._pace.start(until - self.steps)))
        self.state, self.rollout_state, self.rollout = carry[:3]
        self.healthy, self.reported = np.asarray(carry.healthy), np.zeros_like(self.reported)
        self.steps += self._pace.stop(np.asarray(carry.done).max(0))
        self.round += 1

    def _compile(self) -> None:
        self._rule, key = self._iteration.rule_fingerprints(), self._iteration.program_key("vmap")
        run = partial(self._traced_run)  # a new function, or JAX would reuse the last trace
        arguments = self._arguments(self._pace.allowance)
        self._run = self._devices.compile(key, run, *arguments, donate=(1, 2))

    def _arguments(self, limits: np.ndarray) -> tuple:
        states, flags = (self.state, self.rollout_state), (self.active, self.reported)
        return self._hyperparameters, *states, *flags, limits, self._store

    def _traced_run(
        self,
        hyperparameters: Hyperparameters,
        state: LearnerState,
        rollout_state: RolloutState,
        active: Bool[Array, " runs"],
        reported: Bool[Array, " runs"],
        limits: Array,
        store: DatasetStore | None,
    ) -> Carry:
        def begin(state: LearnerState, rollout_state: RolloutState, reported: Array) -> Carry:
            metrics = jax.tree.map(lambda x: jnp.where(reported, 0, x), state.metrics)
            return self._iteration.first_carry(state._replace(metrics=metrics), rollout_state)

        # One loop around all runs. A loop for each would make XLA copy replay in every iteration.
        iterate = jax.vmap(self._iteration.iterate, (0, 0, None))
        return jax.lax.while_loop(
            lambda carry: (carry.healthy | ~active).all() & (carry.done < limits).all(),
            lambda carry: iterate(hyperparameters, carry, store),
            jax.vmap(begin)(state, rollout_state, reported),
        )


class VmappedBackend(Backend):
    """This is one run's view of the stack. The first run of each round advances all."""

    def __init__(self, runs: VmappedRuns, row: int, iteration: Iteration):
        super().__init__(iteration.engine, runs.steps)
        self.reports_cost = iteration.env.reports_cost
        self._runs, self._row, self._round = runs, row, 0

    def advance(self, until: int, stopping: Callable[[], bool]) -> None:
        runs, self.is_intact = self._runs, False
        if self._round == runs.round:
            runs.advance(until)
        self._round, self.steps = runs.round, runs.steps
        if not runs.healthy[self._row]:
            raise_for_fault(self, self._own_row(runs.rollout), was_learned=True)
        self.is_intact = True

    def leave(self) -> None:
        self._runs.active[self._row] = False

    def read(self, pick: Callable[[LearnerState], Part]) -> Part:
        state = self._runs.state
        if self._runs.reported[self._row]:
            state = state._replace(metrics=state.metrics.cleared())
        return self._own_row(pick(state))

    def rollout_state(self) -> RolloutState:
        return self._own_row(self._runs.rollout_state)

    def _clear_metrics(self) -> None:
        self._runs.reported[self._row] = True

    def _own_row(self, tree: Any) -> Any:
        """JAX keeps what it has fetched from a GPU, so each array travels once for all runs."""
        return jax.tree.map(lambda x: (x if is_key(x) else np.asarray(x))[self._row, ...], tree)


def _stack(*arrays: Any) -> Any:
    """Stack in NumPy where that is possible, since it compiles nothing."""
    return jnp.stack(arrays) if is_key(arrays[0]) else np.stack(arrays)
