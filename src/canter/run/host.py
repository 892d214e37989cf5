"""The host backend: Python steps the environments, around a compiled `act`."""

import time
from collections.abc import Callable

import jax
import numpy as np
from jaxtyping import Array

from canter.core.errors import NumericalError
from canter.core.experience import Obs, Step
from canter.envs.frames import ObservationCheck, check_finite
from canter.envs.pool import Outcome, Pool
from canter.run.acting import Actor, Mind
from canter.run.backend import SECONDS_BETWEEN_PAUSES, Backend
from canter.run.learner import Learner, LearnerState
from canter.run.runtime import jit


def check_outcome(outcome: Outcome, check_obs: ObservationCheck) -> None:
    check_finite("reward", outcome.reward)
    if outcome.cost is not None:
        check_finite("cost", outcome.cost)
    check_obs(outcome.next_obs.value)
    if outcome.obs is not outcome.next_obs:
        check_obs(outcome.obs.value)


class HostBackend(Backend):
    name = "host"

    def __init__(self, learner: Learner, state: LearnerState, pool: Pool, obs: Obs, actor: Actor):
        super().__init__(learner, state)
        self.reports_cost = False
        self._pool, self._obs, self._actor = pool, obs, actor
        self._mind = actor.new_mind(pool.size)
        self._check_obs = ObservationCheck(learner.spec.observation_space)
        self._no_cost = np.zeros(pool.size)
        self._tick = 0
        self._ticks = list(jax.device_put(list(np.arange(learner.algo.horizon, dtype=np.uint32))))

        positions = self._structure.unflatten(range(len(self._leaves)))
        self._weight_positions, self._key_position = (
            jax.tree.leaves(positions.weights),
            positions.key,
        )
        self._rollout_like, self._rollout_structure = jax.tree.flatten(learner.rollout_like)
        arguments = learner.numbers, self._leaves, self._rollout_like
        self._absorb = jit(self._traced_absorb, donate_argnums=1).lower(*arguments).compile()
        actor.warm_up(self._weights(), self._mind, self._leaves[self._key_position], self._ticks[0])

    def advance(self, until: int, stopping: Callable[[], bool]) -> None:
        pause_at = time.perf_counter() + SECONDS_BETWEEN_PAUSES
        steps_before = self.steps
        with self._blaming(lambda: self._place(steps_before, self._tick)):
            while self.steps < until and time.perf_counter() < pause_at:
                steps_before = self.steps
                steps = self._collect(stopping)
                if steps is None:
                    return
                self._learn(steps)

    def _weights(self) -> list[Array]:
        return [self._leaves[position] for position in self._weight_positions]

    def _collect(self, stopping: Callable[[], bool]) -> list[Step] | None:
        """A rollout, or None if the run is stopped before it is complete."""
        weights, key = self._weights(), self._leaves[self._key_position]
        size, steps = self._pool.size, []
        for self._tick, tick in enumerate(self._ticks):  # noqa: B020
            if stopping():
                return None
            actions, obs, (action, memory, extras) = self._actor.act(
                weights, self._mind, self._obs, key, tick, explore=True, steps_per_tick=size
            )
            outcome = self._pool.step(actions)
            check_outcome(outcome, self._check_obs)
            reward, cost, next_obs, terminated, truncated, self._obs = outcome
            if cost is None:
                cost = self._no_cost
            else:
                self.reports_cost = True
            if obs.alive is not None:  # nothing may flow into or out of a filler step
                terminated = terminated | ~obs.alive
            last = terminated | truncated
            steps.append(
                Step(obs, action, reward, cost, next_obs, terminated, truncated, last, extras)
            )
            self._mind = Mind(memory, last)
        return steps

    def _learn(self, steps: list[Step]) -> None:
        leaves, fields = jax.tree.leaves(steps), len(self._rollout_like)
        rollout = [
            np.array(leaves[field::fields], like.dtype)
            for field, like in enumerate(self._rollout_like)
        ]
        self.sound = False
        self._leaves, finite = self._absorb(self.learner.numbers, self._leaves, rollout)
        if self.learner.spec.padded:
            self.steps += int(np.sum([step.obs.alive for step in steps]))
        else:
            self.steps += self.learner.steps_per_iteration
        if not finite:
            self.state.tally.check()
            raise NumericalError("The losses are too large for float32.")
        self.sound = True

    def _traced_absorb(
        self, numbers: Array, leaves: list[Array], rollout: list[Array]
    ) -> tuple[list[Array], Array]:
        state, finite = self.learner.absorb(
            numbers, self._structure.unflatten(leaves), self._rollout_structure.unflatten(rollout)
        )
        return jax.tree.leaves(state), finite
