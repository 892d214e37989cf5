"""An iteration on a JAX environment, as a pure function."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool

from canter.core.algorithm import bounds_map_of
from canter.core.experience import Step
from canter.datasets.store import DatasetStore
from canter.engine.learner import LearnerState
from canter.engine.parts import Engine
from canter.engine.recording import record_step
from canter.envs.jax.batched import BatchedJaxEnv, BatchedState
from canter.envs.team_actions import action_map
from canter.jaxutil import counter
from canter.jaxutil.hyperparameters import Hyperparameters, with_hyperparameters
from canter.jaxutil.keys import KeyData, Stream, derive, key_data
from canter.jaxutil.program_cache import Fingerprint, cached, joined
from canter.jaxutil.sharding import split_over_devices, whole_on_each_device
from canter.jaxutil.tracing import jit
from canter.policy.function import ActorState, acting_key, decide

FIRST_ENVIRONMENT_KEY = 2**31  # above those for acting


class RolloutState(NamedTuple):
    envs: BatchedState
    actor: ActorState


class Carry(NamedTuple):
    """One iteration of a compiled call hands this to the next."""

    state: LearnerState
    rollout_state: RolloutState
    rollout: Step  # the newest, kept to explain a fault
    healthy: Bool[Array, ""]
    done: Array  # iterations and updates in this call


class Iteration:
    def __init__(self, engine: Engine, env: BatchedJaxEnv):
        self.engine, self.env = engine, env
        self._learner, self._spec, self._rule = engine.learner, engine.spec, engine.actor.rule
        self._actions = action_map(engine.spec, bounds_map_of(engine.algo))
        self._env_key = env.program_key()
        self._reset = cached(
            joined("reset", self._env_key, self._learner.n_envs),
            lambda: jit(_reset_function(env, self._learner.n_envs)),
        )

    def initial_rollout_state(self, seed: int) -> RolloutState:
        envs = self._reset(key_data(seed, Stream.ENVIRONMENT))
        return RolloutState(envs, self.engine.actor.initial_state(self._learner.n_envs))

    def rule_fingerprints(self) -> tuple[Fingerprint, ...]:
        """Compiling freezes what the bounds rule reads, so a change here calls for it again."""
        return () if self._rule is None else self._rule.fingerprints()

    def program_key(self, name: str) -> Hashable | None:
        """Identify the program as it would be traced now."""
        env_key, self._env_key = self._env_key or self.env.program_key(), None  # fresh only once
        task = env_key, self._spec.cache_key, *self.rule_fingerprints()
        return self.engine.program_key(name, *task)

    def first_carry(self, state: LearnerState, rollout_state: RolloutState) -> Carry:
        rollout = jax.tree.map(jnp.zeros_like, self._learner.rollout_like)
        return Carry(state, rollout_state, rollout, jnp.array(True), jnp.zeros(2, jnp.int32))

    def iterate(
        self, hyperparameters: Hyperparameters, carry: Carry, store: DatasetStore | None
    ) -> Carry:
        after, rollout = self._collect(hyperparameters, carry.state, carry.rollout_state)
        carry = carry._replace(rollout=rollout, healthy=self.is_healthy(rollout))
        return self._learn(hyperparameters, carry, after, store)

    def iterate_if_healthy(
        self, hyperparameters: Hyperparameters, carry: Carry, store: DatasetStore | None
    ) -> Carry:
        """Leave the state as it was after a faulty rollout, so that it can be saved.

        Under `vmap`, use `iterate`.
        """
        after, rollout = self._collect(hyperparameters, carry.state, carry.rollout_state)
        healthy = self.is_healthy(rollout)
        # A loop of one turn or none, because `cond` would copy the replay buffer.
        return jax.lax.fori_loop(
            0,
            healthy.astype(jnp.int32),
            lambda _, carry: self._learn(hyperparameters, carry, after, store),
            carry._replace(rollout=rollout, healthy=healthy),
        )

    def is_healthy(self, rollout: Step) -> Bool[Array, ""]:
        obs, next_obs = rollout.obs, rollout.next_obs
        observed = obs.value, obs.world, next_obs.value, next_obs.world
        arrays = jax.tree.leaves((observed, rollout.action, rollout.reward, rollout.cost))
        checks = [jnp.isfinite(x) for x in arrays if jnp.issubdtype(x.dtype, jnp.floating)]
        if obs.bounds is not None:
            checks.append(obs.bounds.lower <= obs.bounds.upper)
        if obs.mask is not None:
            checks.append(self.env.open_branches(obs.mask))
        return jnp.concatenate([check.ravel() for check in checks]).all()

    def _learn(
        self,
        hyperparameters: Hyperparameters,
        carry: Carry,
        rollout_state: RolloutState,
        store: DatasetStore | None,
    ) -> Carry:
        state, finite = self._learner.online_step(
            hyperparameters, carry.state, carry.rollout, store
        )
        updates = (state.updates[1] - carry.state.updates[1]) & (counter.BASE - 1)
        done = carry.done + jnp.stack([1, updates])
        return Carry(state, rollout_state, carry.rollout, finite & carry.healthy, done)

    def _collect(
        self, hyperparameters: Hyperparameters, state: LearnerState, start: RolloutState
    ) -> tuple[RolloutState, Step]:
        algo = with_hyperparameters(self._learner.template, hyperparameters)

        def step(before: RolloutState, now: tuple[Array, ...]) -> tuple[RolloutState, Step]:
            tick, act_key, env_key = now
            obs = self.env.observe(before.envs)
            if self._rule is not None:
                obs = obs._replace(bounds=self._rule.traced(obs))
            obs, steps_since = self._spec.centred(obs), tick * self._learner.n_envs
            decision = decide(algo, state.weights, before.actor, obs, act_key, steps_since)
            actions = self._actions.to_env(decision.action, obs.bounds)
            envs, outcome = self.env.step(before.envs, actions, env_key)
            no_cost = jnp.zeros_like(outcome.reward)
            actor, taken = record_step(self._spec, before.actor, obs, decision, outcome, no_cost)
            return RolloutState(envs, actor), taken

        ticks = jnp.arange(self._learner.horizon, dtype=jnp.uint32)
        act_keys = jax.vmap(lambda tick: acting_key(state.key, tick))(ticks)
        env_keys = jax.vmap(lambda tick: derive(state.key, np.uint32(FIRST_ENVIRONMENT_KEY) + tick))
        start = split_over_devices(start, 0)
        after, rollout = jax.lax.scan(step, start, (ticks, act_keys, env_keys(ticks)))
        return after, whole_on_each_device(rollout)


def _reset_function(env: BatchedJaxEnv, n_envs: int) -> Callable[[KeyData], BatchedState]:
    return lambda key: env.reset(jax.random.split(derive(key, 0), n_envs))
