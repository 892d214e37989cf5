"""The policy as pure functions of its weights, for a batch of environments.

Training, evaluation, `Policy.act` and the ONNX export all decide through `decide`.
"""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from canter.core.algorithm import Algorithm, Decision, uses_saute
from canter.core.arrays import AnyArray, Tree, expand_like
from canter.core.experience import Bounds, Obs
from canter.core.schedule import Clock, Schedule
from canter.core.spaces import map_leaves
from canter.core.spec import Spec
from canter.core.team import TeamSpec
from canter.jaxutil import counter
from canter.jaxutil.hyperparameters import static_options
from canter.jaxutil.keys import KeyData, derive
from canter.jaxutil.program_cache import cached, is_canters, joined
from canter.jaxutil.tracing import shapes_of
from canter.policy.normalizer import Normalizer
from canter.policy.transform import Transform, transformed_spec

# Keys are derived from an iteration's key by number. Lower ones belong to the learner.
FIRST_ACTING_KEY = 2**10


class Weights(NamedTuple):
    """These are all the arrays that acting needs, and so all that a policy file stores."""

    model: Any
    normalizer: Normalizer
    steps: counter.Counter
    updates: counter.Counter


class ActorState(NamedTuple):
    """Each environment carries this from one decision to the next."""

    memory: Tree
    is_first: Bool[Array | np.ndarray, " envs"]  # its episode is new, so its memory is void
    episode_cost: Float[Array | np.ndarray, " envs"] | None = None  # so far; only for Saute
    episode_return: Float[Array | np.ndarray, " envs"] | None = None  # only if `reads_reward`

    @classmethod
    def initial(cls, algo: Algorithm, memory: Tree, n_envs: int) -> Self:
        cost, reward = np.zeros((2, n_envs), np.float32)
        sums = cost if uses_saute(algo) else None, reward if algo.reads_reward else None
        return cls(memory, np.ones(n_envs, bool), *sums)

    def accumulate(self, reward: AnyArray | None, cost: AnyArray | None) -> Self:
        """Add a step's reward and cost to the sums that are kept."""
        if self.episode_cost is None and self.episode_return is None:
            return self

        def add(total: AnyArray | None, more: AnyArray | None) -> AnyArray | None:
            return total if total is None or more is None else total + more.astype(np.float32)

        return self._replace(
            episode_cost=add(self.episode_cost, cost),
            episode_return=add(self.episode_return, reward),
        )

    def advance(self, memory: Tree, last: AnyArray) -> "ActorState":
        """Take the new memory, and start afresh where the episode is over."""
        cost, reward = self.episode_cost, self.episode_return
        return ActorState(
            memory,
            last,
            None if cost is None else cost * ~last,
            None if reward is None else reward * ~last,
        )


def acting_key(iteration_key: KeyData, tick: Any) -> PRNGKeyArray:
    return derive(iteration_key, FIRST_ACTING_KEY + tick)


def decide(
    algo: Algorithm,
    weights: Weights,
    state: ActorState,
    obs: Obs,
    key: PRNGKeyArray,
    steps_since: Any = 0,
    explore: bool = True,
) -> Decision:
    """Choose actions. `steps_since` counts the present rollout's steps, which the weights lack."""
    clock = Clock(counter.as_float(weights.steps) + steps_since, counter.as_float(weights.updates))
    inputs = _inputs(algo, weights, state, obs)
    return algo.in_units(weights.normalizer.units).act(*inputs, key, clock, explore=explore)


def estimate_value(
    algo: Algorithm, weights: Weights, state: ActorState, obs: Obs, *, of_cost: bool
) -> Float[Array, " envs"]:
    """Return the critic's discounted return or cost, in the environment's units."""
    inputs, normalizer = _inputs(algo, weights, state, obs), weights.normalizer
    algo = algo.in_units(normalizer.units)
    if of_cost:
        return algo.cost_value(*inputs) * normalizer.cost_scale
    return algo.value(*inputs) * normalizer.reward_scale


def _inputs(
    algo: Algorithm, weights: Weights, state: ActorState, obs: Obs
) -> tuple[Any, Tree, Obs]:
    memory = jax.tree.map(
        lambda initial, kept: jnp.where(expand_like(state.is_first, kept), initial, kept),
        algo.begin(weights.model),
        state.memory,
    )
    obs = obs._replace(spent=state.episode_cost, earned=state.episode_return)
    return weights.model, memory, Transform(algo, weights.normalizer).observation(obs)


def new_weights(algo: Algorithm, spec: Spec, key: KeyData) -> Weights:
    model, zero = algo.build(transformed_spec(algo, spec), derive(key, 0)), jnp.zeros(2, jnp.int32)
    return Weights(model, Normalizer.empty(algo, spec), zero, zero)


def weights_like(algo: Algorithm, spec: Spec) -> Weights:
    """Return the shapes and types of the weights, without making them."""
    return cached(
        joined("weights", exact_key(algo, spec)),
        lambda: shapes_of(lambda key: new_weights(algo, spec, key), np.zeros(2, np.uint32)),
    )


def program_key(algo: Algorithm, spec: Spec) -> Hashable | None:
    """Identify the programs in which the algorithm's floats are traced.

    A user's algorithm or encoder may read anything, so its programs are never reused.
    """
    if not is_canters(type(algo)) or algo.encoder is not None:
        return None
    return static_options(algo), without_host_parts(spec).cache_key


def exact_key(algo: Algorithm, spec: Spec) -> Hashable | None:
    """Identify the programs of `build` and `init`, which may read the floats' values.

    No built-in one reads a learning rate, or the length of a schedule.
    """
    values = [
        (value.start, value.end) if isinstance(value, Schedule) else value
        for name, value in algo
        if not name.endswith("learning_rate")
    ]
    return joined(program_key(algo, spec), repr(values))


def without_host_parts(spec: Spec) -> Spec:
    """Drop what compiled code never reads, and what may differ from seed to seed."""
    return replace(spec, origins={}, columns={})


def example_obs(spec: Spec, n_envs: int) -> Obs:
    """Return a batch with the shapes and types that compiled code sees."""
    rows = n_envs, *spec.agent_axis
    side = np.zeros((*rows, spec.action_size), np.float32)
    obs = Obs(
        _zeros(spec.observation_space, rows),
        np.ones((*rows, spec.mask_size), bool) if spec.masked else None,
        Bounds(side, side) if spec.bounded else None,
        np.ones(rows, bool) if spec.padded or spec.agent_axis else None,
    )
    return with_global_state(spec, spec.restricted(obs), (n_envs,))


def with_global_state(spec: Spec, obs: Obs, batch: tuple[int, ...]) -> Obs:
    """Fill in an unknown global state with zeros, since actions never depend on it."""
    if obs.world is not None or not isinstance(spec, TeamSpec) or spec.state_space is None:
        return obs
    return obs._replace(world=_zeros(spec.state_space, batch))


def _zeros(space: Any, batch: tuple[int, ...]) -> Tree:
    def zeros(leaf: Any) -> np.ndarray:
        return np.zeros((*batch, *leaf.shape), jax.dtypes.canonicalize_dtype(leaf.dtype))

    return map_leaves(zeros, space)
