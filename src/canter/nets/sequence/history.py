"""Networks that read an episode's history, for off-policy learners that know only transitions.

A history takes the place of an observation's value. So `critic(obs.value, action)` is the same call
with memory and without. Each network has its own recurrent cell, and is shown the previous action
(Ni, Eysenbach and Salakhutdinov 2022).
"""

from typing import Any, NamedTuple

import equinox as eqx
import jax
from jaxtyping import Array, Int

from canter.core.arrays import Tree
from canter.core.experience import Step
from canter.maths.branches import Branches, as_inputs
from canter.nets.encoders import Features
from canter.nets.layers import Linear
from canter.nets.network import Network, Outputs
from canter.nets.sequence.memory import Memory


class RecurrentState(NamedTuple):
    """Acting carries this from step to step, and stores it with each step."""

    cells: dict[str, Memory]  # by the name of the network
    previous_action: Array  # as `as_inputs` gives it, and zero at an episode's start


class Present(NamedTuple):
    """In acting, a history is the newest observation and the state before it."""

    value: Tree
    state: RecurrentState


class Past(NamedTuple):
    """In learning, a history is a row of replayed sequences, with time and batch as one axis."""

    steps: Step
    successor_of: Int[Array, " rows"] | None = None  # None stands for the steps themselves


class HistoryNetwork(eqx.Module):
    trunk: Network
    head: Network
    name: str = eqx.field(static=True)
    branches: Branches = eqx.field(static=True)

    @property
    def output(self) -> Linear:
        return self.head.output

    def __call__(self, history: Present | Past, action: Array | None = None) -> Outputs:
        features = self.step(history)[1] if isinstance(history, Present) else self._unroll(history)
        return self.head(getattr(jax.nn, self.head.activation)(features), action)

    def step(self, history: Present) -> tuple[Any, Features]:
        value, (cells, previous_action) = history
        return self.trunk.step(cells[self.name], value, previous_action)

    def _unroll(self, history: Past) -> Features:
        (steps, successor_of), trunk = history, self.trunk
        features, next_features = (
            trunk.features(steps.obs.value, steps.extras.previous_action),
            None,
        )
        if successor_of is not None:
            action = as_inputs(self.branches, steps.action)
            next_features = trunk.features(steps.next_obs.value, action)
        first = steps.extras.cells[self.name][0]
        _, outputs, next_outputs = trunk.unroll_features(first, features, steps.last, next_features)
        if next_outputs is None:
            return outputs.reshape(-1, outputs.shape[-1])
        return next_outputs.reshape(-1, outputs.shape[-1])[successor_of]


def history_networks(model: Any) -> list[HistoryNetwork]:
    parts = jax.tree.leaves(model, is_leaf=lambda part: isinstance(part, HistoryNetwork))
    return [part for part in parts if isinstance(part, HistoryNetwork)]
