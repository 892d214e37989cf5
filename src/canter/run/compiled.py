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
from canter.data.store import Store
from canter.envs.bounds import check_bounds
from canter.envs.frames import check_finite, shown_check
from canter.envs.masks import check_masks
from canter.run.backend import Backend, SoleBackend, next_allowance
from canter.run.devices import Devices
from canter.run.learner import Learner, LearnerState
from canter.run.packing import Packing
from canter.run.program import Playing, Program


class Pace:
    """Limits a call. Warm-up is far quicker than learning, so updates count as well."""

    def __init__(self, learner: Learner, devices: Devices):
        self.allowance = np.ones(2, np.int32)  # iterations and updates
        self._learner, self._devices, self._started = learner, devices, 0.0

    def start(self, steps_wanted: int) -> np.ndarray:
        needed = -(-steps_wanted // self._learner.steps_per_iteration)
        self._started = time.perf_counter()
        return np.array([min(needed, self.allowance[0]), self.allowance[1]], np.int32)

    def stop(self, done: np.ndarray) -> int:
        """The steps taken."""
        seconds = time.perf_counter() - self._started
        self.allowance = self._devices.least(next_allowance(self.allowance, done, seconds))
        return int(done[0]) * self._learner.steps_per_iteration


class CompiledBackend(SoleBackend):
    def __init__(
        self,
        program: Program,
        devices: Devices,
        state: LearnerState,
        store: Store | None,
        playing: Playing,
    ):
        learner = program.learner
        super().__init__(learner, devices, state, Packing(state, largest=-1), store)  # few calls
        self.reports_cost = program.copies.reports_cost
        self._program, self._playing = program, devices.put(playing)
        self._pace = Pace(learner, devices)
        self._compile()

    def _compile(self) -> None:
        self._rule = self._program.rule_fingerprint()
        arguments = self._numbers, self._blocks, self._playing, self._pace.allowance, self._store
        self._run = self.devices.compile(partial(self._traced_run), *arguments, donate=(1, 2))

    def environments(self) -> Playing:
        return self._playing

    def advance(self, until: int, stopping: Callable[[], bool]) -> None:
        if self._program.rule_fingerprint() != self._rule:
            self._compile()
        limits, self.sound = self._pace.start(until - self.steps), False
        self._blocks, self._playing, rollout, healthy, done, learned = self._run(
            self._numbers, self._blocks, self._playing, limits, self._store
        )
        self.steps += self._pace.stop(np.asarray(done))
        self.sound = bool(healthy) or not learned
        if not healthy:
            explain(self, jax.tree.map(np.asarray, rollout), was_learned=bool(learned))

    def _traced_run(
        self,
        numbers: Array,
        blocks: list[Array],
        playing: Playing,
        limits: Array,
        store: Store | None,
    ) -> tuple:
        # The trip count is traced, so results cannot depend on where the pauses fall.
        chunk = jax.lax.while_loop(
            lambda chunk: chunk.healthy & (chunk.done < limits).all(),
            lambda chunk: self._program.iterate_if_healthy(numbers, chunk, store),
            self._program.first_chunk(self._packing.unpack(blocks), playing),
        )
        return self._packing.pack(chunk.state), *chunk[1:], self._program.is_healthy(chunk.rollout)


def explain(backend: Backend, rollout: Step, *, was_learned: bool) -> NoReturn:
    """Raise for the earliest fault, by the checks that the host makes as it goes."""
    spec, tick = backend.learner.spec, 0
    check_obs = shown_check(spec)
    steps_before = backend.steps - was_learned * backend.learner.steps_per_iteration
    with backend.blaming(lambda: backend.place(steps_before, tick)):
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
        backend.blame_losses()
