"""The compiled backend: many iterations on a JAX environment, in one call."""

import time
from collections.abc import Callable
from functools import partial
from typing import NoReturn

import jax
import numpy as np
from jaxtyping import Array

from canter.core.errors import DivergedError
from canter.core.experience import Step
from canter.datasets.store import DatasetStore
from canter.engine.backends.base import Backend, SingleRunBackend, next_allowance
from canter.engine.backends.iteration import Iteration, RolloutState
from canter.engine.learner import LearnerState
from canter.engine.parts import Engine
from canter.envs.bounds.rule import check_bounds
from canter.envs.masks import check_masks
from canter.envs.observations import check_finite, observation_checker
from canter.jaxutil.hyperparameters import Hyperparameters
from canter.jaxutil.packing import Packing


class Pace:
    """It limits the length of a call, in updates too, since warm-up is quicker than learning."""

    def __init__(self, engine: Engine):
        self.allowance = np.ones(2, np.int32)  # iterations and updates
        self._devices, self._started = engine.devices, 0.0
        self._steps_per_iteration = engine.learner.steps_per_iteration

    def start(self, steps_wanted: int) -> np.ndarray:
        """Return the limits for the coming call."""
        needed = -(-steps_wanted // self._steps_per_iteration)
        self._started = time.perf_counter()
        return np.array([min(needed, self.allowance[0]), self.allowance[1]], np.int32)

    def stop(self, done: np.ndarray) -> int:
        """Return the steps that the call took."""
        seconds = time.perf_counter() - self._started
        self.allowance = self._devices.least(next_allowance(self.allowance, done, seconds))
        return int(done[0]) * self._steps_per_iteration


class CompiledBackend(SingleRunBackend):
    def __init__(self, iteration: Iteration, state: LearnerState, rollout_state: RolloutState):
        super().__init__(iteration.engine, state, Packing(state, largest=-1))  # calls are few
        self.reports_cost = iteration.env.reports_cost
        self._iteration, self._rollout_state = iteration, self.devices.put(rollout_state)
        self._pace = Pace(self.engine)
        self._compile()

    def rollout_state(self) -> RolloutState:
        return self._rollout_state

    def advance(self, until: int, stopping: Callable[[], bool]) -> None:
        if self._iteration.rule_fingerprints() != self._rule:
            self._compile()
        arguments, self.is_intact = self._arguments(self._pace.start(until - self.steps)), False
        self._blocks, self._rollout_state, rollout, healthy, done, learned = self._run(*arguments)
        self.steps += self._pace.stop(np.asarray(done))
        self.is_intact = bool(healthy) or not learned
        if not healthy:
            raise_for_fault(self, jax.tree.map(np.asarray, rollout), was_learned=bool(learned))

    def _compile(self) -> None:
        self._rule, key = self._iteration.rule_fingerprints(), self._iteration.program_key("run")
        run = partial(self._traced_run)  # a new function, or JAX would reuse the last trace
        arguments = self._arguments(self._pace.allowance)
        self._run = self.devices.compile(key, run, *arguments, donate=(1, 2))

    def _arguments(self, limits: np.ndarray) -> tuple:
        return self._hyperparameters, self._blocks, self._rollout_state, limits, self._store

    def _traced_run(
        self,
        hyperparameters: Hyperparameters,
        blocks: list[Array],
        rollout_state: RolloutState,
        limits: Array,
        store: DatasetStore | None,
    ) -> tuple:
        # The trip count is traced, so results cannot depend on where the pauses fall.
        carry = jax.lax.while_loop(
            lambda carry: carry.healthy & (carry.done < limits).all(),
            lambda carry: self._iteration.iterate_if_healthy(hyperparameters, carry, store),
            self._iteration.first_carry(self._packing.unpack(blocks), rollout_state),
        )
        was_learned = self._iteration.is_healthy(carry.rollout)
        return self._packing.pack(carry.state), *carry[1:], was_learned


def raise_for_fault(backend: Backend, rollout: Step, *, was_learned: bool) -> NoReturn:
    """Raise for the earliest fault, by the checks that the host makes as it goes."""
    spec, tick = backend.engine.spec, 0
    check_obs = observation_checker(spec)
    steps_before = backend.steps - was_learned * backend.learner.steps_per_iteration
    with backend.locating_errors(lambda: backend.describe_step(steps_before, tick)):
        for tick in range(len(rollout.last)):
            step = jax.tree.map(lambda x, tick=tick: x[tick], rollout)
            check_obs(step.obs)
            if step.obs.bounds is not None:
                check_bounds(step.obs.value, step.obs.bounds, spec)
            check_masks(step.obs.mask, spec)
            if not np.isfinite(step.action).all():
                raise DivergedError("The policy's action is NaN or infinite.")
            check_finite("reward", step.reward)
            check_finite("cost", step.cost)
            check_obs(step.next_obs)
        backend.raise_for_losses()
