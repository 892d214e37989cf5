"""The backend for a data set: many gradient steps in one compiled call."""

import time
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from canter.core.algorithm import Logged
from canter.core.schedule import Clock
from canter.datasets.store import DatasetStore
from canter.engine.backends.base import SingleRunBackend, next_allowance
from canter.engine.learner import Learner, LearnerState
from canter.engine.parts import Engine
from canter.engine.samplers import DatasetSampler
from canter.jaxutil import counter
from canter.jaxutil.hyperparameters import Hyperparameters, with_hyperparameters
from canter.jaxutil.keys import derive
from canter.jaxutil.packing import Packing
from canter.jaxutil.program_cache import cached
from canter.jaxutil.tracing import jit
from canter.policy.function import ActorState, decide
from canter.policy.transform import Transform

MOST_VALIDATED, VALIDATED_AT_ONCE = 4096, 256  # transitions


class OfflineBackend(SingleRunBackend):
    reports_cost = False

    def __init__(self, engine: Engine, state: LearnerState, validation_rows: np.ndarray):
        super().__init__(engine, state, Packing(state, largest=-1))  # calls are few
        self._validation_rows = validation_rows[:MOST_VALIDATED]
        self._allowance = np.ones((), np.int32)
        arguments = self._hyperparameters, self._blocks, self._store, self._allowance
        self._run = self.devices.compile(
            engine.program_key("offline"), self._traced_run, *arguments, donate=(1,)
        )
        errors = partial(_validation_errors, self.learner, self._packing)
        self._errors = cached(engine.program_key("validation"), lambda: jit(errors))

    def advance(self, until: int, stopping: Callable[[], bool]) -> None:
        limit = np.array(min(until - self.steps, int(self._allowance)), np.int32)
        started, self.is_intact = time.perf_counter(), False
        self._blocks, finite, done = self._run(
            self._hyperparameters, self._blocks, self._store, limit
        )
        self.steps += int(done)
        if not finite:
            with self.locating_errors(lambda: f"step {self.steps}"):
                self.raise_for_losses()
        self.is_intact = True
        seconds = time.perf_counter() - started
        self._allowance = self.devices.least(
            next_allowance(self._allowance, np.asarray(done), seconds)
        )

    def validation_errors(self) -> dict[str, float]:
        count = len(self._validation_rows)
        if not count:
            return {}
        shape = -(-count // VALIDATED_AT_ONCE), VALIDATED_AT_ONCE
        batches = np.resize(self._validation_rows, shape).astype(np.int32)
        arguments = self.devices.local((self._hyperparameters, self._blocks, self._store))
        errors = [self._errors(*arguments, rows) for rows in batches]
        return {
            name: float(np.concatenate([found[name] for found in errors])[:count].mean())
            for name in errors[0]
        }

    def _traced_run(
        self,
        hyperparameters: Hyperparameters,
        blocks: list[Array],
        store: DatasetStore,
        limit: Array,
    ) -> tuple:
        def step(carried: tuple) -> tuple:
            state, _, done = carried
            return *self.learner.offline_step(hyperparameters, state, store), done + 1

        # The trip count is traced, so results cannot depend on where the pauses fall.
        state, finite, done = jax.lax.while_loop(
            lambda carried: carried[1] & (carried[2] < limit),
            step,
            (self._packing.unpack(blocks), jnp.array(True), jnp.int32(0)),
        )
        return self._packing.pack(state), finite, done


def _validation_errors(
    learner: Learner,
    packing: Packing,
    hyperparameters: Hyperparameters,
    blocks: list[Array],
    store: DatasetStore,
    rows: Array,
) -> dict[str, Array]:
    algo, state = with_hyperparameters(learner.template, hyperparameters), packing.unpack(blocks)
    key, steps = derive(np.zeros(2, "u4"), 0), store.window(rows, 1).steps
    obs, action = jax.tree.map(lambda x: x[0], (steps.obs, steps.action))
    memory = jax.vmap(lambda _: algo.begin(state.agent.model))(rows)
    actor_state = ActorState.initial(algo, memory, len(rows))
    chosen = decide(algo, state.weights, actor_state, obs, key, explore=False).action
    misses = (chosen - action) ** 2 if learner.spec.action_size else chosen != action
    errors = {"validation/action_error": misses.mean(-1)}

    # An update gives each row's TD error as its priority. The rest of its result is dropped.
    clock = Clock(counter.as_float(state.steps), counter.as_float(state.updates))
    transform, units = Transform(algo, state.normalizer), state.normalizer.units
    for index, phase in enumerate(algo.phases()):
        if isinstance(phase.data, Logged):
            batch = DatasetSampler(phase.data).batch_at(rows, store, transform, key)
            update = learner.update(index, hyperparameters, units, state.agent, batch, key, clock)
            if update.priorities is not None:
                errors["validation/td_error"] = update.priorities * state.normalizer.reward_scale
            elif phase.data.length > 1:  # the action above was chosen with no past to go by
                errors["validation/loss"] = jnp.full(len(rows), sum(update.metrics.values()))
    return errors
