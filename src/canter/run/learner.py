"""The half of an iteration that all backends share: take in experience, and run the phases due."""

from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from canter.core.agent import (
    Algorithm,
    AllLogged,
    Logged,
    Online,
    Phase,
    Recent,
    Replayed,
    Update,
    uses_saute,
)
from canter.core.arrays import expand_like
from canter.core.errors import OptionError
from canter.core.experience import Step
from canter.core.schedule import Clock, Schedule
from canter.core.spec import Spec
from canter.core.units import Units
from canter.data.frames import image_layouts
from canter.data.replay import Replay, ReplayState
from canter.data.store import Store
from canter.maths.devices import split_over_devices, whole_on_each_device
from canter.maths.tracing import is_debugging, jit, shapes_of
from canter.nets.layers import in_bfloat16
from canter.run import counter
from canter.run.acting import Mind, Weights, blank_obs, decide, weights_like
from canter.run.episodes import Episodes, happened
from canter.run.normalizer import Normalizer
from canter.run.numbers import numbers_of, with_numbers
from canter.run.runtime import KeyData, derive
from canter.run.supply import Supply, clipped_reward, learned_reward
from canter.run.tally import PhaseTally, Tally
from canter.run.threads import typical_product


class LearnerState(NamedTuple):
    agent: Any
    normalizer: Normalizer
    replay: ReplayState | None
    steps: counter.Counter
    updates: counter.Counter
    waited: dict[str, Int[Array, ""]]  # by phase: environment steps since it was last due
    episodes: Episodes | None
    tally: Tally
    key: KeyData  # of the coming iteration

    @property
    def weights(self) -> Weights:
        return Weights(self.agent.model, self.normalizer, self.steps, self.updates)


def planned(algo: Algorithm, steps: int) -> Algorithm:
    """`algo` with the schedules that follow the length of the run settled."""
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


class Learner:
    def __init__(self, algo: Algorithm, spec: Spec, store: Store | None = None):
        """`store` only lends its shapes and types."""
        self.algo, self.spec = algo, spec
        self.numbers = jax.device_put(numbers_of(algo))
        self.steps_per_iteration = algo.steps_per_iteration
        self.weights_like = weights_like(algo, spec)
        self.horizon, self.copies = 0, 1
        self.rollout_like: Any = None
        if isinstance(algo, Online):
            self.horizon, self.copies = algo.horizon, algo.n_envs
            self.rollout_like = shapes_of(self._example_rollout, self.weights_like)
        _check_requests(algo)
        self.replay: Replay | None = None
        if kept := tuple(p.data for p in algo.phases() if isinstance(p.data, Replayed | Recent)):
            demonstrated = 0 if store is None else len(store.at)
            layouts = () if spec.agent_axis else image_layouts(spec)
            self.replay = Replay(kept, self.horizon, self.copies, layouts, demonstrated)
        # Jitted so that finding the names of the metrics, and the loop, share one trace.
        self.update = jit(self._traced_update, static_argnums=0, inline=True)
        self.cut = jit(self._traced_cut, donate_argnums=0)
        if is_debugging():
            code, examples = None, shapes_of(self._example_phases, self.weights_like, store)
        else:
            traced = jax.make_jaxpr(self._example_phases, return_shape=True)
            code, examples = traced(self.weights_like, store)
        self.typical_product = typical_product(code)
        self._phase_tallies, self.batches_like = examples

    def init(self, weights: Weights, key: KeyData) -> LearnerState:
        return LearnerState(
            agent=self.algo.in_units(weights.normalizer.units).init(weights.model),
            normalizer=weights.normalizer,
            replay=self.replay.empty(self.rollout_like) if self.replay else None,
            steps=counter.of(0),
            updates=counter.of(0),
            waited={p.name: jnp.int32(0) for p in self.algo.phases() if _counts_steps(p)},
            episodes=self.rollout_like and Episodes.starting(self.rollout_like),
            tally=Tally(jnp.zeros(4), self._phase_tallies).cleared(),
            key=key,
        )

    def prepared(self, state: LearnerState, store: Store | None) -> LearnerState:
        """After the phases that precede the first rollout. Ctrl-C is heard between their calls."""

        @partial(jit, static_argnums=0, donate_argnums=2)
        def once(index: int, numbers: Array, state: LearnerState, store: Store | None) -> Any:
            phase = with_numbers(self.algo, numbers).phases()[index]
            state = self._repeat(index, phase, numbers, state, Supply(store=store), 1)
            return state._replace(key=jax.random.key_data(derive(state.key, 0)))

        for index, phase in enumerate(self.algo.phases()):
            for _ in range(phase.repeats if phase.every == "start" else 0):
                state = once(index, self.numbers, state, store)
                state.tally.check()
        return state

    def absorb(
        self, numbers: Array, state: LearnerState, rollout: Step, store: Store | None
    ) -> tuple[LearnerState, Bool[Array, ""]]:
        """Learn from a rollout. The next state, and whether its metrics are all finite."""
        assert state.episodes is not None
        algo = with_numbers(self.algo, numbers)
        collected = happened(rollout).sum() if self.spec.padded else self.steps_per_iteration
        alive = rollout.obs.alive
        normalizer = state.normalizer.after_rewards(clipped_reward(algo, rollout), alive)
        reward = learned_reward(algo, normalizer, rollout)
        episodes, ended, sums = state.episodes.through(rollout, reward, algo.gamma)
        returns = sums.whole_returns(rollout, algo.gamma)
        normalizer = normalizer.after_earning(sums.discounted, returns, alive)
        if self.replay and state.replay:
            state = state._replace(replay=self.replay.add(state.replay, rollout))
        state = state._replace(
            normalizer=normalizer,
            episodes=episodes,
            tally=state.tally._replace(episodes=state.tally.episodes + ended),
        )
        supply = Supply(rollout, ended, store, self.replay)
        state, finite = self._run_phases(numbers, state, supply, collected)
        # Only now, so that an on-policy update sees the observations just as acting did.
        return state._replace(normalizer=state.normalizer.after_observing(rollout.obs)), finite

    def study(
        self, numbers: Array, state: LearnerState, store: Store
    ) -> tuple[LearnerState, Bool[Array, ""]]:
        """As `absorb`, for one step on a data set."""
        return self._run_phases(numbers, state, Supply(store=store), 1)

    def _run_phases(
        self, numbers: Array, state: LearnerState, supply: Supply, collected: Any
    ) -> tuple[LearnerState, Bool[Array, ""]]:
        state = state._replace(steps=counter.add(state.steps, collected))
        for index, phase in enumerate(with_numbers(self.algo, numbers).phases()):
            if phase.every != "start":
                state, repeats = _schedule(phase, state, supply.rollout, collected)
                state = self._repeat(index, phase, numbers, state, supply, repeats)
        finite = jnp.isfinite(sum(jax.tree.leaves(state.tally.phases)))
        return state._replace(key=jax.random.key_data(derive(state.key, 0))), finite

    def _repeat(
        self, index: int, phase: Phase, numbers: Array, state: LearnerState, supply: Supply, n: Any
    ) -> LearnerState:
        phase_key, steps = derive(state.key, 1 + index), counter.as_float(state.steps)
        algo, units = with_numbers(self.algo, numbers), state.normalizer.units
        request = phase.data if isinstance(phase.data, Replayed) else None

        def once(repeat: Any, carried: tuple) -> tuple:
            agent, ranking, updates, (calls, sums) = carried
            data_key, key = jax.random.split(jax.random.fold_in(phase_key, repeat))
            clock = Clock(steps, counter.as_float(updates))
            offer = supply._replace(stored=state.replay and state.replay.ranked(ranking))
            drawn, batch = offer.serve(phase, algo, state.normalizer, data_key, clock)
            batch = split_over_devices(batch, 1)
            update = self.update(index, numbers, units, agent, batch, key, clock)
            agent, metrics, priorities = whole_on_each_device(update)
            if request and request.priorities and priorities is not None:
                ranking = ranking.updated(request, drawn, priorities)
            tally = PhaseTally(calls + 1, jax.tree.map(jnp.add, sums, metrics))
            return agent, ranking, counter.add(updates, phase.gradient_steps), tally

        ranking = state.replay and state.replay.ranking  # all of replay that an update can change
        carried = state.agent, ranking, state.updates, state.tally.phases[phase.name]
        # A loop of no turns, unlike a branch, leaves large arrays where they are.
        always_once = isinstance(n, int) and n == 1
        carried = once(0, carried) if always_once else jax.lax.fori_loop(0, n, once, carried)
        agent, ranking, updates, tally = carried
        return state._replace(
            agent=agent,
            replay=state.replay and state.replay.ranked(ranking),
            updates=updates,
            tally=state.tally._replace(phases=state.tally.phases | {phase.name: tally}),
        )

    def _traced_update(self, index: int, numbers: Array, units: Units, *arguments: Any) -> Update:
        with in_bfloat16() if self.algo.precision == "bfloat16" else nullcontext():
            algo = with_numbers(self.algo, numbers).in_units(units)
            return algo.phases()[index].update(*arguments)

    def _traced_cut(self, state: LearnerState, copies: Bool[Array, " copies"]) -> LearnerState:
        """For when the episodes that these copies were playing are lost."""
        episodes = jax.tree.map(lambda x: jnp.where(expand_like(copies, x), 0, x), state.episodes)
        replay = self.replay.cut(state.replay, copies) if self.replay and state.replay else None
        return state._replace(episodes=episodes, replay=replay)

    def _example_rollout(self, weights: Weights) -> Step:
        size = self.copies
        rows = size, *self.spec.agent_axis
        last, flags, zeros = np.zeros(size, bool), np.zeros(rows, bool), np.zeros(rows, np.float32)
        obs = blank_obs(self.spec, size)._replace(spent=zeros if uses_saute(self.algo) else None)
        stack = partial(jax.tree.map, lambda x: jnp.broadcast_to(x, (size, *jnp.shape(x))))
        mind = Mind.starting(self.algo, stack(self.algo.begin(weights.model)), size)
        action, _, extras = decide(self.algo, weights, mind, obs, derive(np.zeros(2, "u4"), 0))
        next_obs = obs._replace(bounds=None, alive=None if self.spec.padded else obs.alive)
        step = Step(obs, action, zeros, zeros, next_obs, flags, flags, last, extras)
        return jax.tree.map(lambda x: jnp.broadcast_to(x, (self.horizon, *x.shape)), step)

    def _example_phases(self, weights: Weights, store: Store | None) -> tuple[dict, list]:
        """The tally and the batch of each phase."""
        rollout = jax.tree.map(jnp.zeros_like, self.rollout_like)
        stored = self.replay.empty(rollout) if self.replay else None
        supply = Supply(rollout, jnp.zeros(4), store, self.replay, stored)
        agent, key = self.algo.init(weights.model), derive(np.zeros(2, "u4"), 0)
        clock, tallies, batches = Clock(jnp.zeros(()), jnp.zeros(())), {}, []
        for index, phase in enumerate(self.algo.phases()):
            _, batch = supply.serve(phase, self.algo, weights.normalizer, key, clock)
            units = weights.normalizer.units
            metrics = self.update(index, self.numbers, units, agent, batch, key, clock).metrics
            tallies[phase.name] = PhaseTally(jnp.zeros(()), metrics)
            batches.append(batch)
        return tallies, batches


def _check_requests(algo: Algorithm) -> None:
    name, requests = type(algo).__name__, [phase.data for phase in algo.phases() if phase.data]
    replayed = [request for request in requests if isinstance(request, Replayed)]
    ranked = {(r.capacity, r.length, r.across_episodes, r.stride) for r in replayed if r.priorities}
    if len(ranked) > 1 or any(r.capacity > min(ranked)[0] for r in replayed if ranked):
        raise OptionError(
            f"{name}'s phases share one set of priorities, so those that use it must ask for the "
            "same windows, from the largest capacity."
        )
    if any(r.demonstrations for r in replayed) and "data" not in algo.about.needs:
        raise OptionError(f'{name} asks for demonstrations, so its about.needs must hold "data".')
    for request in (r for r in requests if not isinstance(r, AllLogged)):
        if isinstance(request, Logged) == isinstance(algo, Online):
            sort = "an Online" if isinstance(algo, Online) else "no Online"
            raise OptionError(
                f"{name} is {sort} algorithm, so it cannot ask for {type(request).__name__}."
            )


def _counts_steps(phase: Phase) -> bool:
    return phase.every not in ("iteration", "start") or phase.repeats == -1


def _schedule(
    phase: Phase, state: LearnerState, rollout: Step | None, collected: Any
) -> tuple[LearnerState, Any]:
    """How many times the phase runs now: a plain int if that is the same in every iteration."""
    repeats: Any = phase.repeats
    if _counts_steps(phase):
        waited = state.waited[phase.name] + collected
        if isinstance(phase.every, int):
            due, left_over = waited >= phase.every, waited % phase.every
        else:
            ended = rollout is not None and (rollout.last & happened(rollout)).any()
            due = (phase.every == "iteration") | ended
            left_over = jnp.where(due, 0, waited)
        repeats = jnp.where(due, waited - left_over if repeats == -1 else repeats, 0)
        state = state._replace(waited=state.waited | {phase.name: left_over})
    if phase.until_updates is not None:
        left = -((state.updates[1] - phase.until_updates) // max(phase.gradient_steps, 1))
        repeats = jnp.where(state.updates[0] > 0, 0, jnp.clip(left, 0, repeats))
    if phase.after:
        repeats = jnp.where(counter.exceeds(state.steps, phase.after), repeats, 0)
    return state, repeats
