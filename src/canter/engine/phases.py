"""When the phases of an algorithm run, and which combinations of them the engine can serve."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Int

from canter.core.algorithm import Algorithm, Online, Phase, Replayed
from canter.core.errors import OptionError
from canter.core.experience import Step
from canter.core.schedule import Clock, Schedule
from canter.engine.episodes import is_real
from canter.engine.samplers import sampler_for
from canter.jaxutil import counter


def with_planned_schedules(algo: Algorithm, steps: int) -> Algorithm:
    """Settle the schedules that follow the length of the run."""
    per_iteration, updates = algo.steps_per_iteration, 0.0
    for phase in algo.phases():
        interval = phase.every if isinstance(phase.every, int) else 0
        rate = 1 if phase.repeats == -1 else phase.repeats / max(interval, per_iteration)
        taken = max(steps - phase.after, 0) * rate * phase.gradient_steps
        updates += taken if phase.until_updates is None else min(taken, phase.until_updates)
    end = Clock(steps, updates)
    return algo.model_copy(
        update={name: value.planned(end) for name, value in algo if isinstance(value, Schedule)}
    )


def check_requests(algo: Algorithm) -> None:
    name, requests = type(algo).__name__, [phase.data for phase in algo.phases()]
    replayed = [request for request in requests if isinstance(request, Replayed)]
    windows = {
        (r.capacity, r.length, r.across_episodes, r.stride) for r in replayed if r.priorities
    }
    if len(windows) > 1 or any(r.capacity > min(windows)[0] for r in replayed if windows):
        raise OptionError(
            f"{name}'s phases share one set of priorities, so those that use it must ask for the "
            "same windows, from the largest capacity."
        )
    if any(r.demonstrations for r in replayed) and "data" not in algo.about.needs:
        raise OptionError(f'{name} asks for demonstrations, so its about.needs must hold "data".')
    is_online = isinstance(algo, Online)
    for sampler in map(sampler_for, requests):
        if not (sampler.serves_online if is_online else sampler.serves_offline):
            raise OptionError(
                f"{name} is {'an' if is_online else 'not an'} Online algorithm, so it cannot ask "
                f"for {type(sampler.request).__name__}."
            )


def counts_steps(phase: Phase) -> bool:
    return phase.every not in ("iteration", "start") or phase.repeats == -1


def repeats_due(
    phase: Phase,
    waited: Int[Array, ""] | None,
    rollout: Step | None,
    steps: counter.Counter,
    updates: counter.Counter,
) -> tuple[Any, Int[Array, ""] | None]:
    """Return how many times the phase runs now, and what is left of the steps that it `waited`.

    The first is a plain int if it is the same in every iteration.
    """
    repeats: Any = phase.repeats
    due: Any
    left_over = None
    if waited is not None:
        if isinstance(phase.every, int):
            due, left_over = waited >= phase.every, waited % phase.every
        else:
            ended = rollout is not None and (rollout.last & is_real(rollout)).any()
            due = (phase.every == "iteration") | ended
            left_over = jnp.where(due, 0, waited)
        repeats = jnp.where(due, waited - left_over if repeats == -1 else repeats, 0)
    if phase.until_updates is not None:
        left = -((updates[1] - phase.until_updates) // max(phase.gradient_steps, 1))
        repeats = jnp.where(updates[0] > 0, 0, jnp.clip(left, 0, repeats))
    if phase.after:
        repeats = jnp.where(counter.exceeds(steps, phase.after), repeats, 0)
    return repeats, left_over
