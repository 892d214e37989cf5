"""The host backend: a collector steps Python environments, and a compiled call learns."""

import time
from collections.abc import Callable

import numpy as np
from jaxtyping import Array

from canter.datasets.store import DatasetStore
from canter.engine.backends.base import SECONDS_BETWEEN_PAUSES, SingleRunBackend
from canter.engine.collectors.local import Collector
from canter.engine.learner import LearnerState
from canter.engine.parts import Engine
from canter.jaxutil.hyperparameters import Hyperparameters
from canter.jaxutil.packing import Packing


class HostBackend(SingleRunBackend):
    def __init__(self, engine: Engine, state: LearnerState, collector: Collector):
        super().__init__(engine, state, Packing(state))
        self.reports_cost = False
        self._collector, self._rollout = collector, collector.rollout
        arguments = self._hyperparameters, self._blocks, self._rollout.blocks, self._store
        self._step = self.devices.compile(
            engine.program_key("host"), self._traced_step, *arguments, donate=(1,)
        )
        for_acting = engine.actor.packing.pack(self.weights()), np.array(state.key)
        self._weights, self._key = self.devices.local(self.devices.put(for_acting))
        collector.warm_up(self._weights, self._key)

    def advance(self, until: int, stopping: Callable[[], bool]) -> None:
        pause_at, collector = time.perf_counter() + SECONDS_BETWEEN_PAUSES, self._collector
        steps_before = self.steps
        with self.locating_errors(lambda: self.describe_step(steps_before, collector.tick)):
            while self.steps < until:
                steps_before = self.steps
                if not collector.collect(self._weights, self._key, stopping):
                    return
                self.reports_cost |= collector.reports_cost
                if collector.restarted is not None:
                    self._cut(collector.restarted)
                self._learn()
                if self.devices.anywhere(time.perf_counter() > pause_at):
                    return

    def _cut(self, envs: np.ndarray) -> None:
        self.is_intact = False
        self._blocks = self._packing.pack(self.learner.cut(self.state, envs))

    def _learn(self) -> None:
        self.is_intact = False
        self._blocks, for_acting, finite = self._step(
            self._hyperparameters, self._blocks, self._rollout.blocks, self._store
        )
        self._weights, self._key = self.devices.local(for_acting)
        real = self._rollout.steps.obs.alive if self.learner.spec.padded else None
        self.steps += self.learner.steps_per_iteration if real is None else int(real.sum())
        # Every device must be done with the rollout, whose memory the next steps overwrite.
        if not np.asarray(finite.block_until_ready()):
            self.raise_for_losses()
        self.is_intact = True

    def _traced_step(
        self,
        hyperparameters: Hyperparameters,
        blocks: list[Array],
        rollout: list[Array],
        store: DatasetStore | None,
    ) -> tuple:
        state, steps = self._packing.unpack(blocks), self._rollout.packing.unpack(rollout)
        state, finite = self.learner.online_step(hyperparameters, state, steps, store)
        for_acting = self.engine.actor.packing.pack(state.weights), state.key
        return self._packing.pack(state), for_acting, finite
