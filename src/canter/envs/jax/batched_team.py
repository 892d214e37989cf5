"""A batch of a `JaxTeamEnv`, by the rules that `team_copies.py` has for PettingZoo."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from canter.core.arrays import Tree, expand_like
from canter.core.experience import Obs
from canter.core.spaces import blank
from canter.core.spec import Spec
from canter.core.team import TeamSpec
from canter.envs.jax.batched import BatchedJaxEnv, BatchedState, conform_to_space
from canter.envs.jax.env import JaxEnv, JaxTeamEnv
from canter.envs.vec_env import Outcome
from canter.jaxutil.tracing import for_each


class BatchedJaxTeamEnv(BatchedJaxEnv):
    _env: JaxTeamEnv
    _spec: TeamSpec

    def reset(self, keys: PRNGKeyArray) -> BatchedState:
        nobody = jnp.zeros((len(keys), *self._spec.agent_axis), bool)
        return super().reset(keys)._replace(gone=nobody)

    def observe(self, state: BatchedState) -> Obs:
        obs, alive = super().observe(state), self._alive(state)
        value = jax.tree.map(
            lambda x, nothing: jnp.where(expand_like(alive, x), x, nothing.astype(x.dtype)),
            obs.value,
            blank(self._spec.observation_space),
        )
        mask = None if obs.mask is None else obs.mask | ~alive[..., None]
        space, world = self._spec.state_space, None
        if space is not None:
            world = for_each(lambda s: conform_to_space("state", self._env.state(s), space))(
                state.env
            )
        return Obs(value, mask, alive=alive, world=world)

    def _example_actions(self) -> Tree:
        return (super()._example_actions(),) * len(self._spec.members)

    def _step_without_reset(
        self, state: BatchedState, actions: Tree, keys: Array
    ) -> tuple[BatchedState, Outcome]:
        """`actions` holds one batch for each agent."""
        stacked = jax.tree.map(lambda *own: jnp.stack(own, axis=1), *actions)
        acted, (moved, outcome) = (
            self._alive(state),
            super()._step_without_reset(state, stacked, keys),
        )
        ends, cut = acted & outcome.terminated, acted & outcome.truncated & ~outcome.terminated
        too_late = self._alive(moved) & ~acted & (outcome.terminated | outcome.truncated)
        gone = ends | too_late | jnp.asarray(state.gone)
        next_obs = self.observe(moved._replace(gone=gone))
        assert next_obs.alive is not None
        cut &= next_obs.alive
        fields = {"terminated": ~(acted & next_obs.alive), "truncated": cut, "next_obs": next_obs}
        return moved._replace(gone=gone | cut), outcome._replace(**fields)

    def _alive(self, state: BatchedState) -> Array:
        assert state.gone is not None

        def present(one: Any) -> Array:
            return self._by_agent("presence", self._env.present(one), bool)

        return for_each(present)(state.env) & ~state.gone


def batch_jax_env(env: JaxEnv, spec: Spec) -> BatchedJaxEnv:
    return (BatchedJaxTeamEnv if isinstance(env, JaxTeamEnv) else BatchedJaxEnv)(env, spec)
