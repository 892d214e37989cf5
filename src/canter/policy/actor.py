"""Acting from Python: the compiled policy function, with bounds and the action map around it."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from canter.core.algorithm import Algorithm, Decision, bounds_map_of
from canter.core.arrays import Tree
from canter.core.errors import DivergedError, OptionError
from canter.core.experience import Obs
from canter.core.spec import Spec
from canter.envs.team_actions import AnyRule, action_map
from canter.jaxutil.hyperparameters import (
    Hyperparameters,
    pack_hyperparameters,
    with_hyperparameters,
    without_values,
)
from canter.jaxutil.keys import KeyData
from canter.jaxutil.packing import Packing
from canter.jaxutil.program_cache import cached, joined, signature
from canter.jaxutil.tracing import jit, shapes_of
from canter.policy.function import (
    ActorState,
    Weights,
    acting_key,
    decide,
    estimate_value,
    program_key,
    with_global_state,
    without_host_parts,
)


class _CompiledFunctions:
    """All actors of one shape share these. They take the weights as packed blocks."""

    def __init__(self, algo: Algorithm, spec: Spec, weights_like: Weights):
        self._template, self._spec = without_values(algo), without_host_parts(spec)
        self.packing = Packing(weights_like)
        self.memory_like = shapes_of(algo.begin, weights_like.model)
        self.decide = jit(self._decide, static_argnums=(0, 1))
        self.value = jit(self._value, static_argnums=0)
        self._explorers: dict[int, Callable[..., Decision]] = {}

    def explore(self, steps_per_tick: int) -> Callable[..., Decision]:
        """Return `decide` without static arguments, which would slow each call down."""
        new = jit(partial(self._decide, True, steps_per_tick))
        return self._explorers.setdefault(steps_per_tick, new)

    def _decide(
        self,
        explore: bool,
        steps_per_tick: int,
        hyperparameters: Hyperparameters,
        blocks: list[Array],
        state: ActorState,
        obs: Obs,
        key: KeyData,
        tick: Array,
    ) -> Decision:
        algo = with_hyperparameters(self._template, hyperparameters)
        weights, obs = self.packing.unpack(blocks), with_global_state(self._spec, obs, (obs.rows,))
        steps_since = tick * steps_per_tick
        return decide(algo, weights, state, obs, acting_key(key, tick), steps_since, explore)

    def _value(
        self,
        of_cost: bool,
        hyperparameters: Hyperparameters,
        blocks: list[Array],
        state: ActorState,
        obs: Obs,
    ) -> Array:
        algo = with_hyperparameters(self._template, hyperparameters)
        return estimate_value(algo, self.packing.unpack(blocks), state, obs, of_cost=of_cost)


class Actor:
    """An actor holds no weights: each call takes the blocks that `packing` makes of them."""

    def __init__(self, algo: Algorithm, spec: Spec, rule: AnyRule | None, weights_like: Weights):
        self.algo, self.spec, self.rule, self.weights_like = algo, spec, rule, weights_like
        self.hyperparameters = jax.device_put(pack_hyperparameters(algo))
        self._compiled = cached(
            joined("actor", program_key(algo, spec), signature(weights_like)),
            lambda: _CompiledFunctions(algo, spec, weights_like),
        )
        self.packing = self._compiled.packing
        self._actions = action_map(spec, bounds_map_of(algo))
        self._is_continuous = bool(spec.action_size)

    def initial_state(self, n_envs: int) -> ActorState:
        like = self._compiled.memory_like
        memory = jax.tree.map(lambda x: np.zeros((n_envs, *x.shape), x.dtype), like)
        return ActorState.initial(self.algo, memory, n_envs)

    def act(
        self,
        blocks: list[Array],
        state: ActorState,
        obs: Obs,
        key: KeyData,
        tick: Any,
        *,
        explore: bool,
    ) -> tuple[Tree, Decision]:
        """Return the actions in the environment's units, and the decision behind them."""
        obs = self.constrain(obs)
        action, *rest = self._compiled.decide(
            explore, 0, self.hyperparameters, blocks, state, self.spec.centred(obs), key, tick
        )
        action = np.asarray(action)
        return self.to_env(action, obs), Decision(action, *rest)

    def constrain(self, obs: Obs) -> Obs:
        """Add the mask that the spaces call for, and the bounds that the rule gives."""
        obs = self.spec.restricted(obs)
        return obs if self.rule is None else obs._replace(bounds=self.rule.on_host(obs))

    def to_env(self, action: np.ndarray, obs: Obs) -> Tree:
        if self._is_continuous and not math.isfinite(np.vdot(action, action)):
            raise DivergedError("The policy's action is NaN or infinite.")
        return self._actions.to_env(action, obs.bounds)

    def explorer(self, steps_per_tick: int, device: Any) -> Callable[..., Decision]:
        """Return the compiled part of `act` for training, where each microsecond counts."""
        hyperparameters = jax.device_put(pack_hyperparameters(self.algo), device)
        return partial(self._compiled.explore(steps_per_tick), hyperparameters)

    def value(
        self, blocks: list[Array], state: ActorState, obs: Obs, *, of_cost: bool
    ) -> np.ndarray:
        if not self.algo.learns_reward:
            name = self.algo.about.name
            raise OptionError(
                f"{name} learns no estimate of the return: its critic values imitation."
            )
        obs = self.spec.centred(self.spec.restricted(obs))
        return np.asarray(self._compiled.value(of_cost, self.hyperparameters, blocks, state, obs))
