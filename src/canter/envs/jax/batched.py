"""A batch of a `JaxEnv`: as pure functions for the compiled loop, and as a pool for the host."""

import math
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from canter.core.arrays import Tree, expand_like
from canter.core.errors import CanterError, EnvError, summary
from canter.core.experience import Obs
from canter.core.spaces import assemble, label, leaves, pick
from canter.core.spec import Spec
from canter.envs.jax.env import JaxEnv, JaxStep
from canter.envs.masks import check_masks, find_mask, flat_mask
from canter.envs.vec_env import Outcome, VecEnv
from canter.jaxutil.program_cache import (
    cached,
    fingerprint_of_trace,
    is_canters,
    jax_settings,
    joined,
)
from canter.jaxutil.tracing import for_each, is_debugging, jit, shapes_of


class BatchedState(NamedTuple):
    env: Any
    elapsed: Int[Array, " envs"]
    gone: Bool[Array, "envs agents"] | None = None  # of a team, those whose episode has ended


class BatchedJaxEnv:
    def __init__(self, env: JaxEnv, spec: Spec):
        self._env, self._spec = env, spec
        is_port = is_canters(type(env)) and not vars(env)
        self._port_key = (type(env), spec.cache_key) if is_port else None
        try:
            _, outcome = cached(
                joined("outcome", self._port_key),
                lambda: shapes_of(self._first_step, self._example_actions()),
            )
        except CanterError:
            raise
        except Exception as error:
            name = type(env).__name__
            raise EnvError(f"JAX cannot trace {name}: {summary(error)}") from error
        self.masked = outcome.obs.mask is not None
        self.reports_cost = outcome.cost is not None

    def program_key(self) -> Hashable | None:
        """Identify what the environment computes now. A user's is traced to find that out."""
        if self._port_key is not None or is_debugging():
            return self._port_key
        found = fingerprint_of_trace(self._first_step, self._example_actions())
        return joined(found, self._spec.cache_key)

    def reset(self, keys: PRNGKeyArray) -> BatchedState:
        states = for_each(self._env.reset)(keys)
        # A plain Python number would change its type in the first step.
        states = jax.tree.map(lambda x: x.astype(x.dtype) if jax.typeof(x).weak_type else x, states)
        return BatchedState(states, jnp.zeros(len(keys), jnp.int32))

    def observe(self, state: BatchedState) -> Obs:
        return for_each(self._observe_one)(state.env)

    def step(
        self, state: BatchedState, actions: Tree, key: PRNGKeyArray
    ) -> tuple[BatchedState, Outcome]:
        step_keys, reset_keys = jax.random.split(key, (2, len(state.elapsed)))
        moved, outcome = self._step_without_reset(state, actions, step_keys)
        next_obs, ended = outcome.next_obs, outcome.terminated | outcome.truncated
        if next_obs.mask is not None:  # an empty mask is harmless at an ending
            closed = ~self.open_branches(next_obs.mask) & ended[..., None]
            reopened = jnp.repeat(closed, np.array(self._spec.branches), axis=-1)
            next_obs = next_obs._replace(mask=next_obs.mask | reopened)
        state = jax.tree.map(
            lambda fresh, going: jnp.where(expand_like(outcome.last, going), fresh, going),
            self.reset(reset_keys),
            moved,
        )
        return state, outcome._replace(next_obs=next_obs, obs=self.observe(state))

    def open_branches(self, mask: Array) -> Array:
        """Tell for each branch whether it has a legal choice."""
        parts = jnp.split(mask, np.cumsum(self._spec.branches)[:-1], axis=-1)
        return jnp.stack([part.any(-1) for part in parts], axis=-1)

    def _first_step(self, actions: Tree) -> tuple[BatchedState, Outcome]:
        key = jax.random.key(0)
        return self.step(self.reset(key[None]), actions, key)

    def _example_actions(self) -> Tree:
        return jax.tree.map(lambda x: np.asarray(x)[None], self._spec.action_space.sample())

    def _step_without_reset(
        self, state: BatchedState, actions: Tree, keys: Array
    ) -> tuple[BatchedState, Outcome]:
        """Step the environments, without resetting any."""
        result: Any = for_each(self._step_one)(state.env, actions, keys)
        moved, truncated = (
            state._replace(env=result.state, elapsed=state.elapsed + 1),
            result.truncated,
        )
        if self._env.max_episode_steps is not None:
            truncated |= expand_like(moved.elapsed >= self._env.max_episode_steps, truncated)
        obs = self.observe(moved)
        return moved, Outcome(result.reward, result.cost, obs, result.terminated, truncated, obs)

    def _by_agent(self, name: str, value: Any, dtype: Any) -> Array:
        array, shape = jnp.asarray(value).astype(dtype), self._spec.agent_axis
        if array.size not in (1, math.prod(shape)):
            each = ", or one for each agent" if shape else ""
            raise EnvError(f"The {name} must be one value{each}, not of the shape {array.shape}.")
        return jnp.resize(array, shape)

    def _step_one(self, state: Any, action: Tree, key: PRNGKeyArray) -> JaxStep:
        result = self._env.step(state, action, key)
        if not isinstance(result, JaxStep):
            raise EnvError(f"A JaxEnv's step must return a canter.JaxStep, not {type(result)}.")
        return JaxStep(
            jax.tree.map(_like, state, result.state),
            self._by_agent("reward", result.reward, jnp.float32),
            self._by_agent("termination", result.terminated, bool),
            self._by_agent("truncation", result.truncated, bool),
            None if result.cost is None else self._by_agent("cost", result.cost, jnp.float32),
        )

    def _observe_one(self, state: Any) -> Obs:
        value, agents = self._env.observe(state), self._spec.agent_axis
        mask = find_mask(value, None, lambda: self._env.action_mask(state))
        if mask is not None:
            mask = flat_mask(mask, self._spec, jnp, agents).astype(bool)
        return Obs(
            conform_to_space("observation", value, self._spec.observation_space, agents), mask
        )


def conform_to_space(
    name: str, value: Tree, space: spaces.Space, agents: tuple[int, ...] = ()
) -> Tree:
    parts = []
    for path, leaf in leaves(space):
        part = jnp.asarray(pick(value, path), jax.dtypes.canonicalize_dtype(leaf.dtype))
        if part.size != math.prod((*agents, *leaf.shape)) or part.shape[: len(agents)] != agents:
            each = f", for each of {agents[0]} agents" if agents else ""
            raise EnvError(
                f"The {label(name, path)} has the shape {part.shape}, but its space is "
                f"{leaf}{each}."
            )
        parts.append(part.reshape((*agents, *leaf.shape)))
    return assemble(space, iter(parts))


def _like(before: Array, after: Any) -> Array:
    after = jnp.asarray(after)
    if after.shape != before.shape or jnp.result_type(before, after) != before.dtype:
        raise EnvError(
            f"A part of the state is {before.dtype}{list(before.shape)} after reset, but "
            f"{after.dtype}{list(after.shape)} after step. Both must be the same."
        )
    return after if after.dtype == before.dtype else after.astype(before.dtype)


class JaxVecEnv(VecEnv):
    """It steps a `JaxEnv` from Python, for evaluation and for bounds rules that JAX cannot
    trace.
    """

    def __init__(self, batched: BatchedJaxEnv, spec: Spec, size: int):
        self.size, self._spec, self._batched = size, spec, batched

    @cached_property
    def _compiled(self) -> tuple[Callable[..., Any], Callable[..., Any]]:
        """Look `reset` and `step` up at their first use, which is when new ones are traced."""
        key = joined("vector env", self._batched.program_key(), self.size, jax_settings())
        batched = self._batched

        def reset(seeds: Array) -> tuple[BatchedState, PRNGKeyArray, Obs]:
            keys = jax.vmap(jax.random.key)(seeds)
            state = batched.reset(keys)
            return state, jax.random.fold_in(keys[0], 2**31), batched.observe(state)

        def step(state: BatchedState, key: PRNGKeyArray, actions: Tree) -> tuple:
            key, step_key = jax.random.split(key)
            state, outcome = batched.step(state, actions, step_key)
            return state, key, outcome

        return cached(key, lambda: (jit(reset), jit(step)))

    def reset(self, seed: int) -> Obs:
        seeds = ((seed % 2**32 + np.arange(self.size)) % 2**32).astype(np.uint32)
        self._state, self._key, obs = self._compiled[0](seeds)
        return self._checked(jax.tree.map(np.asarray, obs))

    def step(self, actions: Tree, playing: np.ndarray | None = None) -> Outcome:
        self._state, self._key, outcome = self._compiled[1](self._state, self._key, actions)
        outcome = jax.tree.map(np.asarray, outcome)
        self._checked(outcome.obs)
        return outcome

    def _checked(self, obs: Obs) -> Obs:
        check_masks(obs.mask, self._spec)
        return obs

    def close(self) -> None:
        pass
