"""A policy for a batch of environments, which keeps no state between calls."""

from pathlib import Path
from typing import Any

import jax
import numpy as np

from canter.core.algorithm import Decision
from canter.core.arrays import Tree
from canter.core.experience import Obs
from canter.jaxutil.keys import KeyData
from canter.jaxutil.named_arrays import arrays_by_name
from canter.policy.actor import Actor
from canter.policy.function import ActorState, Weights
from canter.policy.metadata import Metadata
from canter.system.files import write_arrays

KIND = "policy"


class BatchedPolicy:
    """This is an actor with fixed weights. `Policy` wraps it for one observation at a time."""

    def __init__(self, actor: Actor, weights: Weights, metadata: Metadata):
        self.actor, self.weights, self.metadata = actor, weights, metadata
        self.algo, self.spec, self.rule = actor.algo, actor.spec, actor.rule
        self._blocks = jax.device_put(actor.packing.pack(weights))

    def initial_state(self, n_envs: int) -> ActorState:
        return self.actor.initial_state(n_envs)

    def act(
        self, state: ActorState, obs: Obs, key: KeyData, tick: Any, *, explore: bool
    ) -> tuple[Tree, Decision]:
        """Return the actions in the environment's units, and the decision behind them."""
        return self.actor.act(self._blocks, state, obs, key, tick, explore=explore)

    def value(self, state: ActorState, obs: Obs, *, of_cost: bool = False) -> np.ndarray:
        return self.actor.value(self._blocks, state, obs, of_cost=of_cost)

    def write(self, path: Path, score: float | None = None) -> None:
        header = {
            **self.metadata.to_json(),
            "options": self.algo.model_dump(mode="json"),
            "spec": self.spec.to_json(),
            "score": score,
        }
        write_arrays(path, KIND, header, arrays_by_name(self.weights))
