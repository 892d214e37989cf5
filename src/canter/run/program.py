"""An iteration on a JAX environment, as a pure function."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool

from canter.core.agent import Algorithm, bounds_map_of
from canter.core.experience import Step
from canter.data.store import Store
from canter.envs.jax_copies import CopiesState, JaxCopies
from canter.envs.team_actions import AnyRule, action_map
from canter.maths.devices import split_over_devices, whole_on_each_device
from canter.run import counter
from canter.run.acting import Mind, acting_key, decide
from canter.run.learner import Learner, LearnerState
from canter.run.numbers import with_numbers
from canter.run.runtime import KeyData, derive

FIRST_ENVIRONMENT_KEY = 2**31  # above those for acting


class Playing(NamedTuple):
    copies: CopiesState
    mind: Mind


class Chunk(NamedTuple):
    state: LearnerState
    playing: Playing
    rollout: Step  # the newest, kept to explain a fault
    healthy: Bool[Array, ""]
    done: Array  # iterations and updates in this call


def start_playing(copies: JaxCopies, mind: Mind, key: KeyData) -> Playing:
    return Playing(copies.reset(jax.random.split(derive(key, 0), len(mind.fresh))), mind)


class Program:
    def __init__(self, learner: Learner, copies: JaxCopies, rule: AnyRule | None):
        self.learner, self.copies, self.rule = learner, copies, rule
        self._actions = action_map(learner.spec, bounds_map_of(learner.algo))

    def first_chunk(self, state: LearnerState, playing: Playing) -> Chunk:
        rollout = jax.tree.map(jnp.zeros_like, self.learner.rollout_like)
        return Chunk(state, playing, rollout, jnp.array(True), jnp.zeros(2, jnp.int32))

    def rule_fingerprint(self) -> str:
        """Compiling freezes what the bounds rule reads, so a change here calls for it again."""
        return "" if self.rule is None else self.rule.fingerprint()

    def iterate(self, numbers: Array, chunk: Chunk, store: Store | None) -> Chunk:
        algo = with_numbers(self.learner.algo, numbers)
        playing, rollout = self._collect(algo, chunk.state, chunk.playing)
        chunk = chunk._replace(rollout=rollout, healthy=self.is_healthy(rollout))
        return self._learn(numbers, chunk, playing, store)

    def iterate_if_healthy(self, numbers: Array, chunk: Chunk, store: Store | None) -> Chunk:
        """A faulty rollout leaves the state as it was, so that it can be saved. Not for `vmap`."""
        algo = with_numbers(self.learner.algo, numbers)
        playing, rollout = self._collect(algo, chunk.state, chunk.playing)
        healthy = self.is_healthy(rollout)
        # A loop of one turn or none, because `cond` would copy the replay buffer.
        return jax.lax.fori_loop(
            0,
            healthy.astype(jnp.int32),
            lambda _, chunk: self._learn(numbers, chunk, playing, store),
            chunk._replace(rollout=rollout, healthy=healthy),
        )

    def _learn(self, numbers: Array, chunk: Chunk, playing: Playing, store: Store | None) -> Chunk:
        state, finite = self.learner.absorb(numbers, chunk.state, chunk.rollout, store)
        updates = (state.updates[1] - chunk.state.updates[1]) & (counter.BASE - 1)
        done = chunk.done + jnp.stack([1, updates])
        return Chunk(state, playing, chunk.rollout, finite & chunk.healthy, done)

    def _collect(
        self, algo: Algorithm, state: LearnerState, playing: Playing
    ) -> tuple[Playing, Step]:
        def play(playing: Playing, now: tuple[Array, ...]) -> tuple[Playing, Step]:
            tick, act_key, env_key = now
            obs = self.copies.observe(playing.copies)
            if self.rule is not None:
                obs = obs._replace(bounds=self.rule.traced(obs))
            obs = self.learner.spec.centred(obs)
            action, memory, extras = decide(
                algo, state.weights, playing.mind, obs, act_key, tick * self.learner.copies
            )
            executed = self._actions.to_env(action, obs.bounds)
            copies, outcome = self.copies.step(playing.copies, executed, env_key)
            reward, cost, next_obs, terminated, truncated, _ = outcome
            costs, last = jnp.zeros_like(reward) if cost is None else cost, outcome.last
            mind = playing.mind.told(reward, cost)
            obs, next_obs = (
                obs._replace(spent=playing.mind.spent),
                self.learner.spec.centred(next_obs)._replace(spent=mind.spent),
            )
            step = Step(obs, action, reward, costs, next_obs, terminated, truncated, last, extras)
            return Playing(copies, mind.after(memory, last)), step

        ticks = jnp.arange(self.learner.horizon, dtype=jnp.uint32)
        act_keys = jax.vmap(lambda tick: acting_key(state.key, tick))(ticks)
        env_keys = jax.vmap(lambda tick: derive(state.key, np.uint32(FIRST_ENVIRONMENT_KEY) + tick))
        playing = split_over_devices(playing, 0)
        playing, rollout = jax.lax.scan(play, playing, (ticks, act_keys, env_keys(ticks)))
        return playing, whole_on_each_device(rollout)

    def is_healthy(self, rollout: Step) -> Bool[Array, ""]:
        obs = rollout.obs
        arrays = jax.tree.leaves(
            (obs.value, obs.world, rollout.action, rollout.reward, rollout.cost)
        )
        arrays += jax.tree.leaves((rollout.next_obs.value, rollout.next_obs.world))
        checks = [jnp.isfinite(x) for x in arrays if jnp.issubdtype(x.dtype, jnp.floating)]
        if obs.bounds is not None:
            checks.append(obs.bounds.lower <= obs.bounds.upper)
        if obs.mask is not None:
            checks.append(self.copies.open_branches(obs.mask))
        return jnp.concatenate([check.ravel() for check in checks]).all()
