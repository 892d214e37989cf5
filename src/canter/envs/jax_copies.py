"""A batch of a `JaxEnv`: as pure functions for the compiled loop, and as a pool for the host."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray

from canter.core.arrays import Tree, aligned
from canter.core.errors import CanterError, EnvError, summary
from canter.core.experience import Obs
from canter.core.spaces import assemble, label, leaves, pick
from canter.core.spec import Spec
from canter.envs.jax_env import JaxEnv, JaxStep
from canter.envs.masks import find_mask, read_mask
from canter.envs.pool import Outcome, Pool


class CopiesState(NamedTuple):
    env: Any
    elapsed: Int[Array, " copies"]


class JaxCopies:
    def __init__(self, env: JaxEnv, spec: Spec):
        self._env, self._spec = env, spec
        actions = jax.tree.map(lambda x: np.asarray(x)[None], spec.action_space.sample())
        try:
            keys = jax.eval_shape(lambda: jax.random.split(jax.random.key(0), 1))
            state = jax.eval_shape(self.reset, keys)
            _, outcome = jax.eval_shape(self.step, state, actions, jax.random.key(0))
        except CanterError:
            raise
        except Exception as error:
            name = type(env).__name__
            raise EnvError(f"JAX cannot trace {name}: {summary(error)}") from error
        self.masked = outcome.obs.mask is not None
        self.reports_cost = outcome.cost is not None

    def reset(self, keys: PRNGKeyArray) -> CopiesState:
        states = jax.vmap(self._env.reset)(keys)
        # A plain Python number would change its type in the first step.
        states = jax.tree.map(lambda x: x.astype(x.dtype) if x.weak_type else x, states)
        return CopiesState(states, jnp.zeros(len(keys), jnp.int32))

    def observe(self, state: CopiesState) -> Obs:
        return jax.vmap(self._observe_one)(state.env)

    def step(
        self, state: CopiesState, actions: Tree, key: PRNGKeyArray
    ) -> tuple[CopiesState, Outcome]:
        step_keys, reset_keys = jax.random.split(key, (2, len(state.elapsed)))
        result = jax.vmap(self._step_one)(state.env, actions, step_keys)
        moved = CopiesState(result.state, state.elapsed + 1)
        terminated, truncated = jnp.asarray(result.terminated), jnp.asarray(result.truncated)
        if self._env.max_episode_steps is not None:
            truncated |= moved.elapsed >= self._env.max_episode_steps
        ended = terminated | truncated
        next_obs = self.observe(moved)
        if next_obs.mask is not None:  # an empty mask is harmless at an ending
            closed = ~self.open_branches(next_obs.mask) & ended[:, None]
            reopened = jnp.repeat(closed, np.array(self._spec.branches), axis=-1)
            next_obs = next_obs._replace(mask=next_obs.mask | reopened)
        state = jax.tree.map(
            lambda fresh, going: jnp.where(aligned(ended, going), fresh, going),
            self.reset(reset_keys),
            moved,
        )
        fields: Any = result.reward, result.cost, next_obs, terminated, truncated
        return state, Outcome(*fields, obs=self.observe(state))  # type: ignore[misc]

    def open_branches(self, mask: Array) -> Array:
        """For each branch, whether it has a legal choice."""
        parts = jnp.split(mask, np.cumsum(self._spec.branches)[:-1], axis=-1)
        return jnp.stack([part.any(-1) for part in parts], axis=-1)

    def _step_one(self, state: Any, action: Tree, key: PRNGKeyArray) -> JaxStep:
        result = self._env.step(state, action, key)
        if not isinstance(result, JaxStep):
            raise EnvError(f"A JaxEnv's step must return a canter.JaxStep, not {type(result)}.")

        def scalar(value: Any, dtype: Any) -> Array:
            return jnp.asarray(value).astype(dtype).reshape(())

        return JaxStep(
            jax.tree.map(_like, state, result.state),
            scalar(result.reward, jnp.float32),
            scalar(result.terminated, bool),
            scalar(result.truncated, bool),
            None if result.cost is None else scalar(result.cost, jnp.float32),
        )

    def _observe_one(self, state: Any) -> Obs:
        value, parts = self._env.observe(state), []
        for path, leaf in leaves(self._spec.observation_space):
            part = jnp.asarray(pick(value, path), jax.dtypes.canonicalize_dtype(leaf.dtype))
            if part.size != np.prod(leaf.shape):
                name = label("observation", path)
                raise EnvError(f"The {name} has the shape {part.shape}, but its space is {leaf}.")
            parts.append(part.reshape(leaf.shape))
        mask = find_mask(value, None, lambda: self._env.action_mask(state))
        if mask is not None:
            mask = jnp.concatenate([jnp.ravel(part) for part in jax.tree.leaves(mask)]).astype(bool)
            read_mask(np.ones(mask.shape, bool), self._spec)
        return Obs(assemble(self._spec.observation_space, iter(parts)), mask)


def _like(before: Array, after: Any) -> Array:
    after = jnp.asarray(after)
    if after.shape != before.shape or jnp.result_type(before, after) != before.dtype:
        raise EnvError(
            f"A part of the state is {before.dtype}{list(before.shape)} after reset, but "
            f"{after.dtype}{list(after.shape)} after step. Both must be the same."
        )
    return after if after.dtype == before.dtype else after.astype(before.dtype)


class JaxPool(Pool):
    """Steps a `JaxEnv` from Python, for evaluation and for bounds rules that JAX cannot trace."""

    def __init__(self, env: JaxEnv, spec: Spec, size: int):
        self.size, self._spec = size, spec
        copies = JaxCopies(env, spec)

        def reset(seeds: Array) -> tuple[CopiesState, PRNGKeyArray, Obs]:
            keys = jax.vmap(jax.random.key)(seeds)
            state = copies.reset(keys)
            return state, jax.random.fold_in(keys[0], 2**31), copies.observe(state)

        def step(state: CopiesState, key: PRNGKeyArray, actions: Tree) -> tuple:
            key, step_key = jax.random.split(key)
            state, outcome = copies.step(state, actions, step_key)
            return state, key, outcome

        self._reset, self._step = jax.jit(reset), jax.jit(step)

    def reset(self, seed: int) -> Obs:
        seeds = ((seed % 2**32 + np.arange(self.size)) % 2**32).astype(np.uint32)
        self._state, self._key, obs = self._reset(seeds)
        return self._checked(jax.tree.map(np.asarray, obs))

    def step(self, actions: Tree, playing: np.ndarray | None = None) -> Outcome:
        self._state, self._key, outcome = self._step(self._state, self._key, actions)
        outcome = jax.tree.map(np.asarray, outcome)
        self._checked(outcome.obs)
        return outcome

    def _checked(self, obs: Obs) -> Obs:
        for mask in () if obs.mask is None else obs.mask:
            read_mask(mask, self._spec)
        return obs

    def close(self) -> None:
        pass
