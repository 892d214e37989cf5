"""Runs of one compiled program, stacked along a new axis and advanced together."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool

from canter.data.store import Store
from canter.run import counter
from canter.run.assembly_online import OnlineAssembly
from canter.run.backend import Backend, Part
from canter.run.compiled import Pace, explain
from canter.run.learner import LearnerState
from canter.run.program import Chunk, Playing

Entrant = tuple[OnlineAssembly, LearnerState, Playing]


def _is_key(x: Any) -> bool:
    return jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key)


def _stacked(*arrays: Any) -> Any:
    """In NumPy, which compiles nothing."""
    return jnp.stack(arrays) if _is_key(arrays[0]) else np.stack(arrays)


class Batch:
    """Its runs differ only in their states and real-valued options, and are at the same step."""

    def __init__(self, entrants: list[Entrant]):
        first, state, _ = entrants[0]
        assert first.program is not None
        self._program, self._pace = first.program, Pace(first.learner, first.devices)
        self.steps, self.round = counter.read(state.steps), 0
        self.going = np.ones(len(entrants), bool)  # the others are computed, and ignored
        self.reported = np.zeros(len(entrants), bool)  # their tallies count as cleared
        parts = [
            (assembly.learner.numbers, state, playing) for assembly, state, playing in entrants
        ]
        devices = first.devices.suited_to(len(entrants) * first.learner.typical_product)
        self._numbers, self.state, self.playing, self._store = devices.put(
            (*jax.tree.map(_stacked, *parts), first.store)
        )
        self._devices = devices
        self._compile()
        self.seats = [Seat(self, row, assembly) for row, (assembly, _, _) in enumerate(entrants)]

    def _compile(self) -> None:
        self._rule = self._program.rule_fingerprint()
        arguments = self._arguments(self._pace.allowance)
        self._run = self._devices.compile(partial(self._traced_run), *arguments, donate=(1, 2))

    def advance(self, until: int) -> None:
        if self._program.rule_fingerprint() != self._rule:
            self._compile()
        chunk = self._run(*self._arguments(self._pace.start(until - self.steps)))
        self.state, self.playing, self.rollout = chunk[:3]
        self.healthy, self.reported = np.asarray(chunk.healthy), np.zeros_like(self.reported)
        self.steps += self._pace.stop(np.asarray(chunk.done).max(0))
        self.round += 1

    def _arguments(self, limits: np.ndarray) -> tuple:
        flags = self.going, self.reported
        return self._numbers, self.state, self.playing, *flags, limits, self._store

    def _traced_run(
        self,
        numbers: Array,
        state: LearnerState,
        playing: Playing,
        going: Bool[Array, " runs"],
        reported: Bool[Array, " runs"],
        limits: Array,
        store: Store | None,
    ) -> Chunk:
        def begin(state: LearnerState, playing: Playing, reported: Array) -> Chunk:
            tally = jax.tree.map(lambda x: jnp.where(reported, 0, x), state.tally)
            return self._program.first_chunk(state._replace(tally=tally), playing)

        # One loop around all runs. A loop for each would make XLA copy replay in every iteration.
        return jax.lax.while_loop(
            lambda chunk: (chunk.healthy | ~going).all() & (chunk.done < limits).all(),
            lambda chunk: jax.vmap(self._program.iterate, (0, 0, None))(numbers, chunk, store),
            jax.vmap(begin)(state, playing, reported),
        )


class Seat(Backend):
    """One run's view of a batch. Seats take turns, and the first of a round advances all."""

    def __init__(self, batch: Batch, row: int, assembly: OnlineAssembly):
        assert assembly.program is not None
        super().__init__(assembly.learner, assembly.devices, batch.steps)
        self.reports_cost = assembly.program.copies.reports_cost
        self.data_digest = assembly.data_digest
        self._batch, self._row, self._round = batch, row, 0

    def advance(self, until: int, stopping: Callable[[], bool]) -> None:
        batch, self.sound = self._batch, False
        if self._round == batch.round:
            batch.advance(until)
        self._round, self.steps = batch.round, batch.steps
        if not batch.healthy[self._row]:
            explain(self, self._own(batch.rollout), was_learned=True)
        self.sound = True

    def leave(self) -> None:
        self._batch.going[self._row] = False

    def read(self, pick: Callable[[LearnerState], Part]) -> Part:
        state = self._batch.state
        if self._batch.reported[self._row]:
            state = state._replace(tally=state.tally.cleared())
        return self._own(pick(state))

    def environments(self) -> Playing:
        return self._own(self._batch.playing)

    def _clear_tally(self) -> None:
        self._batch.reported[self._row] = True

    def _own(self, tree: Any) -> Any:
        """JAX keeps what it has fetched from a GPU, so each array travels once for all seats."""
        return jax.tree.map(lambda x: (x if _is_key(x) else np.asarray(x))[self._row, ...], tree)
