"""One decision for a batch of copies: the compiled part, and the host's part around it."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from canter.core.agent import Algorithm, Decision, bounds_map_of, uses_saute
from canter.core.arrays import AnyArray, Tree, expand_like
from canter.core.errors import DivergedError, OptionError
from canter.core.experience import Bounds, Obs
from canter.core.schedule import Clock
from canter.core.spaces import OwnEncoded, map_leaves
from canter.core.spec import Spec
from canter.core.team import TeamSpec
from canter.envs.team_actions import AnyRule, action_map
from canter.maths.tracing import jit, shapes_of
from canter.run import counter, saute
from canter.run.normalizer import Normalizer
from canter.run.numbers import numbers_of, with_numbers
from canter.run.packing import Packing
from canter.run.runtime import KeyData, derive

# Keys are derived from an iteration's key by number. Lower ones belong to the learner.
FIRST_ACTING_KEY = 2**10


class Weights(NamedTuple):
    """All that acting needs, and so all that a policy file stores."""

    model: Any
    normalizer: Normalizer
    steps: counter.Counter
    updates: counter.Counter


class Mind(NamedTuple):
    """What each copy carries from one decision to the next."""

    memory: Tree
    fresh: Bool[Array | np.ndarray, " copies"]  # its episode is new, so its memory is void
    spent: Float[Array | np.ndarray, " copies"] | None = None  # in this episode; only for Saute
    earned: Float[Array | np.ndarray, " copies"] | None = None  # the same, if `reads_reward`

    @classmethod
    def starting(cls, algo: Algorithm, memory: Tree, size: int) -> "Mind":
        spent, earned = np.zeros((2, size), np.float32)
        sums = spent if uses_saute(algo) else None, earned if algo.reads_reward else None
        return cls(memory, np.ones(size, bool), *sums)

    def told(self, reward: AnyArray | None, cost: AnyArray | None) -> "Mind":
        """With one more step in its sums."""
        if self.spent is None and self.earned is None:
            return self

        def added(total: AnyArray | None, more: AnyArray | None) -> AnyArray | None:
            return total if total is None or more is None else total + more.astype(np.float32)

        return self._replace(spent=added(self.spent, cost), earned=added(self.earned, reward))

    def after(self, memory: Tree, last: AnyArray) -> "Mind":
        spent = None if self.spent is None else self.spent * ~last
        return Mind(memory, last, spent, None if self.earned is None else self.earned * ~last)


def acting_key(iteration_key: KeyData, tick: Any) -> PRNGKeyArray:
    return derive(iteration_key, FIRST_ACTING_KEY + tick)


def recall(algo: Algorithm, model: Any, mind: Mind) -> Tree:
    return jax.tree.map(
        lambda blank, kept: jnp.where(expand_like(mind.fresh, kept), blank, kept),
        algo.begin(model),
        mind.memory,
    )


def decide(
    algo: Algorithm,
    weights: Weights,
    mind: Mind,
    obs: Obs,
    key: PRNGKeyArray,
    steps_since: Any = 0,
    explore: bool = True,
) -> Decision:
    """`steps_since` were taken after the weights' own count, in the present rollout."""
    clock = Clock(counter.as_float(weights.steps) + steps_since, counter.as_float(weights.updates))
    memory = recall(algo, weights.model, mind)
    obs = saute.shown(algo, weights.normalizer.observe(obs), mind.spent)._replace(
        earned=mind.earned
    )
    algo = algo.in_units(weights.normalizer.units)
    return algo.act(weights.model, memory, obs, key, clock, explore=explore)


def blank_obs(spec: Spec, size: int) -> Obs:
    """A batch with the shapes and types that compiled code sees."""
    rows = size, *spec.agent_axis
    side = np.zeros((*rows, spec.action_size), np.float32)
    obs = Obs(
        _zeros(spec.observation_space, rows),
        np.ones((*rows, spec.mask_size), bool) if spec.masked else None,
        Bounds(side, side) if spec.bounded else None,
        np.ones(rows, bool) if spec.padded or spec.agent_axis else None,
    )
    return spec.centred(with_some_state(spec, spec.restricted(obs), (size,)))


def with_some_state(spec: Spec, obs: Obs, batch: tuple[int, ...]) -> Obs:
    """Actions never depend on the global state, so where it is unknown zeros will do."""
    if obs.world is not None or not isinstance(spec, TeamSpec) or spec.state_space is None:
        return obs
    return obs._replace(world=_zeros(spec.state_space, batch))


def _zeros(space: Any, batch: tuple[int, ...]) -> Tree:
    def zeros(leaf: Any) -> np.ndarray:
        return np.zeros((*batch, *leaf.shape), jax.dtypes.canonicalize_dtype(leaf.dtype))

    return map_leaves(zeros, space)


class Actor:
    """Acts from Python. Weights come as the blocks that `packing` makes of them."""

    def __init__(self, algo: Algorithm, spec: Spec, rule: AnyRule | None, like: Weights):
        self.algo, self.spec, self.rule = algo, spec, rule
        self._actions = action_map(spec, bounds_map_of(algo))
        self._continuous = bool(spec.action_size)
        self._numbers = jax.device_put(numbers_of(algo))
        self.packing = Packing(like)
        self._memory = shapes_of(algo.begin, like.model)
        self._decide = jit(self._traced_decide, static_argnums=(0, 1))
        self._value = jit(self._traced_value, static_argnums=0)

    def new_mind(self, size: int) -> Mind:
        memory = jax.tree.map(lambda x: np.zeros((size, *x.shape), x.dtype), self._memory)
        return Mind.starting(self.algo, memory, size)

    def act(
        self, weights: list[Array], mind: Mind, obs: Obs, key: KeyData, tick: Any, *, explore: bool
    ) -> tuple[Tree, Obs, Decision]:
        """The actions in the environment's units, `obs` with its bounds, and the decision."""
        obs = self.shown(obs)
        seen = self.spec.centred(obs)
        action, *rest = self._decide(explore, 0, self._numbers, weights, mind, seen, key, tick)
        action = np.asarray(action)
        return self.executed(action, obs), obs, Decision(action, *rest)

    def shown(self, obs: Obs) -> Obs:
        obs = self.spec.restricted(obs)
        return obs if self.rule is None else obs._replace(bounds=self.rule.on_host(obs))

    def executed(self, action: np.ndarray, obs: Obs) -> Tree:
        if self._continuous and not math.isfinite(np.vdot(action, action)):
            raise DivergedError("The policy's action is NaN or infinite.")
        return self._actions.to_env(action, obs.bounds)

    def explorer(self, steps_per_tick: int, device: Any) -> Callable[..., Decision]:
        """The compiled part of `act` in training, where each microsecond of a call counts."""
        decide = jit(partial(self._traced_decide, True, steps_per_tick))
        return partial(decide, jax.device_put(numbers_of(self.algo), device))

    def value(self, weights: list[Array], mind: Mind, obs: Obs, *, of_cost: bool) -> np.ndarray:
        if not self.algo.learns_reward:
            name = self.algo.about.name
            raise OptionError(
                f"{name} learns no estimate of the return: its critic values imitation."
            )
        obs = self.spec.centred(self.spec.restricted(obs))
        return np.asarray(self._value(of_cost, self._numbers, weights, mind, obs))

    def _traced_decide(
        self,
        explore: bool,
        steps_per_tick: int,
        numbers: Array,
        blocks: list[Array],
        mind: Mind,
        obs: Obs,
        key: KeyData,
        tick: Array,
    ) -> Decision:
        algo, weights = with_numbers(self.algo, numbers), self.packing.unpack(blocks)
        steps_since, obs = tick * steps_per_tick, with_some_state(self.spec, obs, (obs.rows,))
        return decide(algo, weights, mind, obs, acting_key(key, tick), steps_since, explore)

    def _traced_value(
        self, of_cost: bool, numbers: Array, blocks: list[Array], mind: Mind, obs: Obs
    ) -> Array:
        algo, weights = with_numbers(self.algo, numbers), self.packing.unpack(blocks)
        memory, normalizer = recall(algo, weights.model, mind), weights.normalizer
        obs = saute.shown(algo, normalizer.observe(obs), mind.spent)._replace(earned=mind.earned)
        algo = algo.in_units(normalizer.units)
        if of_cost:
            return algo.cost_value(weights.model, memory, obs) * normalizer.cost_scale
        return algo.value(weights.model, memory, obs) * normalizer.reward_scale


def new_weights(algo: Algorithm, spec: Spec, key: KeyData) -> Weights:
    zero, seen = jnp.zeros(2, jnp.int32), algo.box_reading.as_seen(spec.observation_space)
    shown = replace(
        spec, observation_space=seen if algo.encoder is None else OwnEncoded(seen, algo.encoder)
    )
    if isinstance(shown, TeamSpec) and shown.state_space is not None:
        shown = replace(shown, state_space=algo.box_reading.as_seen(shown.state_space))
    model = algo.build(saute.widened(algo, shown), derive(key, 0))
    return Weights(model, Normalizer.empty(algo, spec), zero, zero)


def weights_like(algo: Algorithm, spec: Spec) -> Weights:
    """The shapes and types of the weights, found without making them."""
    return shapes_of(lambda key: new_weights(algo, spec, key), np.zeros(2, np.uint32))
