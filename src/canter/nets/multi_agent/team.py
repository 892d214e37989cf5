"""A team's networks. They have the methods of a `Network`, so its learners can use them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from gymnasium import spaces
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from canter.core.arrays import Tree, expand_like
from canter.core.team import TeamSpec
from canter.nets.encoders import Features
from canter.nets.layers import Linear
from canter.nets.network import Network, Outputs
from canter.nets.sequence.memory import Memory, Unrolled

Alive = Bool[Array, "*batch agents"]
Last = Bool[Array, "time batch"]
Make = Callable[[spaces.Space, int, PRNGKeyArray], Network]  # from a space, and further inputs


class TeamObs(NamedTuple):
    """This is what these networks take in the place of an observation's value."""

    value: Tree
    alive: Alive
    world: Tree = None


class GlobalState(eqx.Module):
    """This is all that is known of a team's situation: the global state, or else every
    observation.
    """

    kinds: tuple[int, ...] | None = eqx.field(static=True)

    @staticmethod
    def space(spec: TeamSpec) -> spaces.Space:
        known = spec.state_space
        if known is None:
            known = spaces.Tuple(member.observation_space for member in spec.members.values())
        return spaces.Tuple([known, spaces.MultiBinary(len(spec.members))])

    def __call__(self, view: TeamObs) -> Tree:
        def observed_by(index: int) -> Tree:
            def own(x: Array) -> Array:
                x = jax.lax.index_in_dim(x, index, view.alive.ndim - 1, keepdims=False)
                return jnp.where(expand_like(view.alive[..., index], x), x, jnp.zeros_like(x))

            return jax.tree.map(
                own, view.value if self.kinds is None else view.value[self.kinds[index]]
            )

        if view.world is not None:
            return view.world, view.alive
        return tuple(map(observed_by, range(view.alive.shape[-1]))), view.alive


def _from_a_blank(network: Network, features: Features) -> Outputs:
    assert network.cell is not None
    blank = jnp.tile(network.cell.initial_state(), (*features.shape[:-1], 1))
    return network.output(network.cell.step(blank, features)[1])


class AgentNetworks(eqx.Module):
    """This is a network for each agent: one for all, or a stack of them.

    An absent agent forgets all.
    """

    network: Network
    world: GlobalState | None  # if each sees that beside its own observation
    size: int = eqx.field(static=True)
    identified: bool = eqx.field(static=True)  # told which agent it is

    def __init__(
        self,
        space: spaces.Space,
        size: int,
        make: Make,
        key: PRNGKeyArray,
        *,
        shared: bool,
        identified: bool,
        world: GlobalState | None = None,
    ):
        self.world, self.size, self.identified = world, size, shared and identified
        if shared:
            self.network = make(space, size * identified, key)
        else:
            self.network = jax.vmap(lambda key: make(space, 0, key))(jax.random.split(key, size))

    @property
    def output(self) -> Linear:
        return self.network.output

    def initial_state(self) -> Memory | None:
        first = jax.tree.map(lambda x: x[0], self.network) if self._stacked else self.network
        return jax.tree.map(lambda x: jnp.tile(x, (self.size, 1)), first.initial_state())

    def __call__(self, view: TeamObs, inputs: Array | None = None) -> Outputs:
        return self.step(None, view, inputs)[1]

    def step(
        self, memory: Memory | None, view: TeamObs, inputs: Array | None = None
    ) -> tuple[Memory | None, Outputs]:
        step = self._each(Network.step, view.alive.ndim - 1)
        memory, outputs = step(self.network, memory, *self._shown(view, inputs))
        return None if memory is None else jnp.where(view.alive[..., None], memory, 0), outputs

    def features(self, view: TeamObs, inputs: Array | None = None) -> tuple[Features, Alive]:
        features = self._each(Network.features, view.alive.ndim - 1)
        return features(self.network, *self._shown(view, inputs)), view.alive

    def unroll(self, memory: Memory | None, view: TeamObs, last: Last) -> Outputs:
        return self.unroll_features(memory, self.features(view), last).outputs

    def unroll_features(
        self, memory: Memory | None, features: Any, last: Last, successors: Any = None
    ) -> Unrolled:
        (now, alive), after = features, None if successors is None else successors[0]
        recall: Any = Network.unroll_features
        if self._stacked:
            recall = jax.vmap(recall, (0, 1, 2, 2, 2), Unrolled(1, 2, 2))  # type: ignore[arg-type]
        unrolled = recall(self.network, memory, now, last[..., None] | ~alive, after)
        if memory is None or after is None:
            return unrolled
        joining = self._each(_from_a_blank, 2)(self.network, after)
        return unrolled._replace(
            successors=jnp.where(alive[..., None], unrolled.successors, joining)
        )

    @property
    def _stacked(self) -> bool:
        return self.network.output.bias.ndim == 2

    def _each(self, method: Callable[..., Any], axis: int) -> Callable[..., Any]:
        if not self._stacked:
            return method
        each = jax.vmap(lambda network, given: method(network, *given), (0, axis), axis)
        return lambda network, *given: each(network, given)

    def _shown(self, view: TeamObs, inputs: Array | None) -> tuple[Tree, Array | None]:
        value, rows = jax.tree.map(jnp.asarray, view.value), view.alive.shape

        def for_each(x: Array) -> Array:
            return jnp.repeat(jnp.expand_dims(x, len(rows) - 1), rows[-1], len(rows) - 1)

        if self.world is not None:
            value = value, jax.tree.map(for_each, self.world(view))
        if self.identified:
            names = jnp.broadcast_to(jnp.eye(self.size), (*rows, self.size))
            inputs = names if inputs is None else jnp.concatenate([inputs, names], axis=-1)
        return value, inputs


class CentralNetwork(eqx.Module):
    """One network sees the global state. As a critic, its outputs lie along the agent axis."""

    network: Network
    world: GlobalState

    @property
    def output(self) -> Linear:
        return self.network.output

    def initial_state(self) -> Memory | None:
        return self.network.initial_state()

    def __call__(self, view: TeamObs, inputs: Array | None = None) -> Outputs:
        return self.network(self.world(view), inputs)

    def step(self, memory: Memory | None, view: TeamObs) -> tuple[Memory | None, Outputs]:
        memory, values = self.network.step(memory, self.world(view))
        return memory, values[..., None]

    def features(self, view: TeamObs) -> Features:
        return self.network.features(self.world(view))

    def unroll(self, memory: Memory | None, view: TeamObs, last: Last) -> Outputs:
        return self.unroll_features(memory, self.features(view), last).outputs

    def unroll_features(
        self, memory: Memory | None, features: Any, last: Last, successors: Any = None
    ) -> Unrolled:
        memory, now, after = self.network.unroll_features(memory, features, last, successors)
        return Unrolled(memory, now[..., None], None if after is None else after[..., None])


class ActionCritic(eqx.Module):
    """Each agent has a trunk with any memory, and then a head that is also shown actions."""

    trunk: AgentNetworks
    head: AgentNetworks

    def initial_state(self) -> Memory | None:
        return self.trunk.initial_state()

    def step(self, memory: Memory | None, view: TeamObs) -> tuple[Memory | None, Features]:
        return self.trunk.step(memory, view)

    def __call__(self, features: Features, alive: Alive, actions: Array) -> Outputs:
        return self.head(
            TeamObs(getattr(jax.nn, self.head.network.activation)(features), alive), actions
        )


def others_actions(
    x: Float[Array, "*b agents size"], alive: Alive
) -> Float[Array, "*b agents all"]:
    """Return for each agent the actions of all, with zeros for itself and for the absent."""
    others = alive[..., None, :] & ~jnp.eye(alive.shape[-1], dtype=bool)
    return jnp.where(others[..., None], x[..., None, :, :], 0).reshape(*alive.shape, -1)
