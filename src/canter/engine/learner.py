"""The half of an iteration that all backends share: take in experience, and run the phases due."""

from collections.abc import Hashable
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from canter.core.algorithm import Algorithm, Online, Update, uses_saute
from canter.core.arrays import expand_like
from canter.core.experience import Step
from canter.core.schedule import Clock
from canter.core.spec import Spec
from canter.core.units import Units
from canter.datasets.store import DatasetStore
from canter.engine.accumulator import MetricsAccumulator, PhaseSums
from canter.engine.episodes import Episodes, is_real
from canter.engine.phases import check_requests, counts_steps, repeats_due
from canter.engine.samplers import Experience, sampler_for
from canter.jaxutil import counter
from canter.jaxutil.hyperparameters import (
    Hyperparameters,
    pack_hyperparameters,
    with_hyperparameters,
    without_values,
)
from canter.jaxutil.keys import KeyData, derive
from canter.jaxutil.program_cache import cached, jax_settings, joined, signature
from canter.jaxutil.sharding import split_over_devices, whole_on_each_device
from canter.jaxutil.threads import typical_product
from canter.jaxutil.tracing import is_debugging, jit, shapes_of
from canter.nets.layers import in_bfloat16
from canter.policy.function import (
    ActorState,
    Weights,
    decide,
    exact_key,
    example_obs,
    program_key,
    weights_like,
    without_host_parts,
)
from canter.policy.normalizer import Normalizer
from canter.policy.transform import Transform
from canter.replay.buffer import ReplayBuffer, ReplayState
from canter.replay.frame_store import image_layouts


class LearnerState(NamedTuple):
    agent: Any
    normalizer: Normalizer
    replay: ReplayState | None
    steps: counter.Counter
    updates: counter.Counter
    waited: dict[str, Int[Array, ""]]  # by phase: environment steps since it was last due
    episodes: Episodes | None
    metrics: MetricsAccumulator
    key: KeyData  # of the coming iteration

    @property
    def weights(self) -> Weights:
        return Weights(self.agent.model, self.normalizer, self.steps, self.updates)


def learner_for(algo: Algorithm, spec: Spec, store: DatasetStore | None) -> "Learner":
    """Return the learner of an earlier run of the same shape, or else a new one."""
    check_requests(algo)
    weights = weights_like(algo, spec)
    agent = cached(
        joined("agent", exact_key(algo, spec)), lambda: shapes_of(algo.init, weights.model)
    )
    key = joined(program_key(algo, spec), signature((weights, agent, store)), jax_settings())
    return cached(joined("learner", key), lambda: Learner(algo, spec, weights, agent, store, key))


class Learner:
    """These are pure functions of a `LearnerState`, which runs of the same shape share.

    It keeps no run's data or float options. Those come as the arguments `store` and
    `hyperparameters`. `key` identifies its programs in the cache.
    """

    def __init__(
        self,
        algo: Algorithm,
        spec: Spec,
        weights_like: Weights,
        agent_like: Any,
        store: DatasetStore | None,
        key: Hashable | None,
    ):
        self.template, self.spec = without_values(algo), without_host_parts(spec)
        self.weights_like, self.key = weights_like, key
        self.steps_per_iteration = algo.steps_per_iteration
        hyperparameters = pack_hyperparameters(algo)
        self.horizon, self.n_envs = 0, 1
        self.rollout_like: Any = None
        if isinstance(algo, Online):
            self.horizon, self.n_envs = algo.horizon, algo.n_envs
            self.rollout_like = shapes_of(self._example_rollout, hyperparameters, weights_like)
        self._demonstrated = 0 if store is None else len(store.at)

        # Jitted so that finding the names of the metrics, and the loop, share one trace.
        self.update = jit(self._update, static_argnums=0, inline=True)
        self.cut = jit(self._cut, donate_argnums=0)
        self._run_at_start = jit(self._run_once, static_argnums=0, donate_argnums=2)
        arguments = hyperparameters, weights_like, agent_like, store
        if is_debugging():
            code, examples = None, shapes_of(self._example_phases, *arguments)
        else:
            code, examples = jax.make_jaxpr(self._example_phases, return_shape=True)(*arguments)
        self.typical_product = typical_product(code)
        self._phase_sums_like, self.batches_like = examples

    def init(self, algo: Algorithm, weights: Weights, key: KeyData) -> LearnerState:
        """Return the first state. `algo` has the run's own floats, since its `init` may branch."""
        buffer = self._buffer(algo)
        return LearnerState(
            agent=algo.in_units(weights.normalizer.units).init(weights.model),
            normalizer=weights.normalizer,
            replay=buffer.empty(self.rollout_like) if buffer else None,
            steps=counter.of(0),
            updates=counter.of(0),
            waited={p.name: jnp.int32(0) for p in algo.phases() if counts_steps(p)},
            episodes=self.rollout_like and Episodes.starting(self.rollout_like),
            metrics=MetricsAccumulator(jnp.zeros(4), self._phase_sums_like).cleared(),
            key=key,
        )

    def pretrain(
        self, hyperparameters: Hyperparameters, state: LearnerState, store: DatasetStore | None
    ) -> LearnerState:
        """Run the phases that precede the first rollout. Ctrl-C is heard between their calls."""
        for index, phase in enumerate(self.template.phases()):
            for _ in range(phase.repeats if phase.every == "start" else 0):
                state = self._run_at_start(index, hyperparameters, state, store)
                state.metrics.check_finite()
        return state

    def online_step(
        self,
        hyperparameters: Hyperparameters,
        state: LearnerState,
        rollout: Step,
        store: DatasetStore | None,
    ) -> tuple[LearnerState, Bool[Array, ""]]:
        """Learn from a rollout. Return the next state, and whether its metrics are all finite."""
        assert state.episodes is not None
        algo, alive = with_hyperparameters(self.template, hyperparameters), rollout.obs.alive
        collected = is_real(rollout).sum() if self.spec.padded else self.steps_per_iteration

        normalizer, buffer = state.normalizer, self._buffer(algo)
        normalizer = normalizer.add_rewards(
            Transform(algo, normalizer).clipped_reward(rollout), alive
        )
        reward = Transform(algo, normalizer).unscaled_reward(rollout)
        episodes, ended, sums = state.episodes.accumulate(rollout, reward, algo.gamma)
        returns = sums.whole_returns(rollout, algo.gamma)
        state = state._replace(
            normalizer=normalizer.add_returns(sums.discounted, returns, alive),
            replay=buffer.add(state.replay, rollout) if buffer and state.replay else None,
            episodes=episodes,
            metrics=state.metrics._replace(episodes=state.metrics.episodes + ended),
        )

        experience = Experience(rollout, ended, store, buffer)
        state, finite = self._run_due(algo, hyperparameters, state, experience, collected)
        # Only now, so that an on-policy update sees the observations just as acting did.
        return state._replace(normalizer=state.normalizer.add_observations(rollout.obs)), finite

    def offline_step(
        self, hyperparameters: Hyperparameters, state: LearnerState, store: DatasetStore
    ) -> tuple[LearnerState, Bool[Array, ""]]:
        """Learn for one step from a data set, and return as `online_step` does."""
        algo = with_hyperparameters(self.template, hyperparameters)
        return self._run_due(algo, hyperparameters, state, Experience(store=store), 1)

    def _run_due(
        self,
        algo: Algorithm,
        hyperparameters: Hyperparameters,
        state: LearnerState,
        experience: Experience,
        collected: Any,
    ) -> tuple[LearnerState, Bool[Array, ""]]:
        state = state._replace(steps=counter.add(state.steps, collected))
        for index, phase in enumerate(algo.phases()):
            if phase.every == "start":
                continue
            waited = state.waited[phase.name] + collected if counts_steps(phase) else None
            n, waited = repeats_due(phase, waited, experience.rollout, state.steps, state.updates)
            if waited is not None:
                state = state._replace(waited=state.waited | {phase.name: waited})
            state = self._run_phase(index, algo, hyperparameters, state, experience, n)
        finite = jnp.isfinite(sum(jax.tree.leaves(state.metrics.phases)))
        return _with_next_key(state), finite

    def _run_once(
        self,
        index: int,
        hyperparameters: Hyperparameters,
        state: LearnerState,
        store: DatasetStore | None,
    ) -> LearnerState:
        algo = with_hyperparameters(self.template, hyperparameters)
        state = self._run_phase(index, algo, hyperparameters, state, Experience(store=store), 1)
        return _with_next_key(state)

    def _run_phase(
        self,
        index: int,
        algo: Algorithm,
        hyperparameters: Hyperparameters,
        state: LearnerState,
        experience: Experience,
        repeats: Any,
    ) -> LearnerState:
        phase, transform = algo.phases()[index], Transform(algo, state.normalizer)
        sampler, units = sampler_for(phase.data), state.normalizer.units
        phase_key, steps = derive(state.key, 1 + index), counter.as_float(state.steps)

        def once(repeat: Any, carried: tuple) -> tuple:
            agent, priority_state, updates, (calls, sums) = carried
            data_key, key = jax.random.split(jax.random.fold_in(phase_key, repeat))
            clock = Clock(steps, counter.as_float(updates))
            replay = state.replay and state.replay.with_priorities(priority_state)
            sample = sampler.sample(experience._replace(replay=replay), transform, data_key, clock)
            batch = split_over_devices(sample.batch, 1)
            update = self.update(index, hyperparameters, units, agent, batch, key, clock)
            agent, metrics, priorities = whole_on_each_device(update)
            return (
                agent,
                sampler.reprioritize(priority_state, sample, priorities),
                counter.add(updates, phase.gradient_steps),
                PhaseSums(calls + 1, jax.tree.map(jnp.add, sums, metrics)),
            )

        # The priorities are all of replay that an update can change.
        priority_state = state.replay and state.replay.priority_state
        carried = state.agent, priority_state, state.updates, state.metrics.phases[phase.name]
        # A loop of no turns, unlike a branch, leaves large arrays where they are.
        always_once = isinstance(repeats, int) and repeats == 1
        carried = once(0, carried) if always_once else jax.lax.fori_loop(0, repeats, once, carried)
        agent, priority_state, updates, sums = carried
        return state._replace(
            agent=agent,
            replay=state.replay and state.replay.with_priorities(priority_state),
            updates=updates,
            metrics=state.metrics._replace(phases=state.metrics.phases | {phase.name: sums}),
        )

    def _update(
        self, index: int, hyperparameters: Hyperparameters, units: Units, *arguments: Any
    ) -> Update:
        with in_bfloat16() if self.template.precision == "bfloat16" else nullcontext():
            algo = with_hyperparameters(self.template, hyperparameters).in_units(units)
            return algo.phases()[index].update(*arguments)

    def _cut(self, state: LearnerState, envs: Bool[Array, " envs"]) -> LearnerState:
        """Truncate the episodes in progress of `envs`, for when those environments are lost."""
        episodes = jax.tree.map(lambda x: jnp.where(expand_like(envs, x), 0, x), state.episodes)
        buffer = self._buffer(self.template)
        replay = buffer.cut(state.replay, envs) if buffer and state.replay else None
        return state._replace(episodes=episodes, replay=replay)

    def _buffer(self, algo: Algorithm) -> ReplayBuffer | None:
        samplers = (sampler_for(phase.data) for phase in algo.phases())
        requests = tuple(sampler.request for sampler in samplers if sampler.needs_replay)
        if not requests:
            return None
        layouts = () if self.spec.agent_axis else image_layouts(self.spec)
        return ReplayBuffer(requests, self.horizon, self.n_envs, layouts, self._demonstrated)

    def _example_rollout(self, hyperparameters: Hyperparameters, weights: Weights) -> Step:
        algo, n_envs = with_hyperparameters(self.template, hyperparameters), self.n_envs
        rows = n_envs, *self.spec.agent_axis
        last, flags, zeros = np.zeros(n_envs, bool), np.zeros(rows, bool), np.zeros(rows, "f4")
        obs = example_obs(self.spec, n_envs)._replace(spent=zeros if uses_saute(algo) else None)
        stack = partial(jax.tree.map, lambda x: jnp.broadcast_to(x, (n_envs, *jnp.shape(x))))
        state = ActorState.initial(algo, stack(algo.begin(weights.model)), n_envs)
        action, _, extras = decide(algo, weights, state, obs, derive(np.zeros(2, "u4"), 0))
        next_obs = obs._replace(bounds=None, alive=None if self.spec.padded else obs.alive)
        step = Step(obs, action, zeros, zeros, next_obs, flags, flags, last, extras)
        return jax.tree.map(lambda x: jnp.broadcast_to(x, (self.horizon, *x.shape)), step)

    def _example_phases(
        self,
        hyperparameters: Hyperparameters,
        weights: Weights,
        agent: Any,
        store: DatasetStore | None,
    ) -> tuple[dict[str, PhaseSums], list]:
        """Return the metrics and the batch of each phase, for their shapes."""
        algo = with_hyperparameters(self.template, hyperparameters)
        rollout = jax.tree.map(jnp.zeros_like, self.rollout_like)
        buffer = self._buffer(algo)
        replay = buffer.empty(rollout) if buffer else None
        experience = Experience(rollout, jnp.zeros(4), store, buffer, replay)
        transform, units = Transform(algo, weights.normalizer), weights.normalizer.units
        key, clock = derive(np.zeros(2, "u4"), 0), Clock(jnp.zeros(()), jnp.zeros(()))
        sums, batches = {}, []
        for index, phase in enumerate(algo.phases()):
            batch = sampler_for(phase.data).sample(experience, transform, key, clock).batch
            update = self.update(index, hyperparameters, units, agent, batch, key, clock)
            sums[phase.name] = PhaseSums(jnp.zeros(()), update.metrics)
            batches.append(batch)
        return sums, batches


def _with_next_key(state: LearnerState) -> LearnerState:
    return state._replace(key=jax.random.key_data(derive(state.key, 0)))
