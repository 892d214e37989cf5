"""The backend for a data set: many gradient steps in one compiled call."""

import time
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from canter.core.agent import Logged
from canter.core.schedule import Clock
from canter.data.store import Store
from canter.maths.tracing import jit
from canter.run import counter
from canter.run.acting import Mind, decide
from canter.run.backend import SoleBackend, next_allowance
from canter.run.devices import Devices
from canter.run.learner import Learner, LearnerState
from canter.run.numbers import with_numbers
from canter.run.packing import Packing
from canter.run.runtime import derive
from canter.run.supply import logged

MOST_VALIDATED, VALIDATED_AT_ONCE = 4096, 256  # transitions


class OfflineBackend(SoleBackend):
    reports_cost = False

    def __init__(
        self,
        learner: Learner,
        devices: Devices,
        state: LearnerState,
        store: Store,
        held_out: np.ndarray,
    ):
        super().__init__(learner, devices, state, Packing(state, largest=-1), store)  # few calls
        self._held_out = held_out[:MOST_VALIDATED]
        self._allowance = np.ones((), np.int32)
        arguments = self._numbers, self._blocks, self._store, self._allowance
        self._run = devices.compile(self._traced_run, *arguments, donate=(1,))
        self._errors = jit(self._traced_errors)

    def advance(self, until: int, stopping: Callable[[], bool]) -> None:
        limit = np.array(min(until - self.steps, int(self._allowance)), np.int32)
        started, self.sound = time.perf_counter(), False
        self._blocks, finite, done = self._run(self._numbers, self._blocks, self._store, limit)
        self.steps += int(done)
        if not finite:
            with self.blaming(lambda: f"step {self.steps}"):
                self.blame_losses()
        self.sound = True
        seconds = time.perf_counter() - started
        self._allowance = self.devices.least(
            next_allowance(self._allowance, np.asarray(done), seconds)
        )

    def held_out_errors(self) -> dict[str, float]:
        count = len(self._held_out)
        if not count:
            return {}
        shape = -(-count // VALIDATED_AT_ONCE), VALIDATED_AT_ONCE
        batches = np.resize(self._held_out, shape).astype(np.int32)
        held = self.devices.local((self._numbers, self._blocks, self._store))
        errors = [self._errors(*held, rows) for rows in batches]
        return {
            name: float(np.concatenate([found[name] for found in errors])[:count].mean())
            for name in errors[0]
        }

    def _traced_run(self, numbers: Array, blocks: list[Array], store: Store, limit: Array) -> tuple:
        # The trip count is traced, so results cannot depend on where the pauses fall.
        state, finite, done = jax.lax.while_loop(
            lambda carried: carried[1] & (carried[2] < limit),
            lambda carried: (*self.learner.study(numbers, carried[0], store), carried[2] + 1),
            (self._packing.unpack(blocks), jnp.array(True), jnp.int32(0)),
        )
        return self._packing.pack(state), finite, done

    def _traced_errors(
        self, numbers: Array, blocks: list[Array], store: Store, rows: Array
    ) -> dict[str, Array]:
        algo, state = with_numbers(self.learner.algo, numbers), self._packing.unpack(blocks)
        key, steps = derive(np.zeros(2, "u4"), 0), store.window(rows, 1).steps
        obs, action = jax.tree.map(lambda x: x[0], (steps.obs, steps.action))
        memory = jax.vmap(lambda _: algo.begin(state.agent.model))(rows)
        mind = Mind.starting(algo, memory, len(rows))
        chosen = decide(algo, state.weights, mind, obs, key, explore=False).action
        misses = (chosen - action) ** 2 if self.learner.spec.action_size else chosen != action
        errors = {"validation/action_error": misses.mean(-1)}

        # An update gives each row's TD error as its priority. The rest of its result is dropped.
        clock = Clock(counter.as_float(state.steps), counter.as_float(state.updates))
        for index, phase in enumerate(algo.phases()):
            if isinstance(phase.data, Logged):
                batch = logged(store, phase.data, rows, state.normalizer, key)
                units = state.normalizer.units
                update = self.learner.update(index, numbers, units, state.agent, batch, key, clock)
                if update.priorities is not None:
                    scale = state.normalizer.reward_scale
                    errors["validation/td_error"] = update.priorities * scale
                elif phase.data.length > 1:  # the action above was chosen with no past to go by
                    errors["validation/loss"] = jnp.full(len(rows), sum(update.metrics.values()))
        return errors
