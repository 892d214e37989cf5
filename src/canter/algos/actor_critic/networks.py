"""The part of an actor-critic that says what its networks read: a step, a history or a team.

It makes the networks, turns replayed windows into transitions for them, and keeps their memory in
acting. So an algorithm's update is written once, for transitions.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from gymnasium import spaces
from jaxtyping import Array, Float, PRNGKeyArray

from canter.algos.actor_critic.critics import Critics
from canter.algos.common.asymmetric import actor_spec
from canter.algos.common.networks import new_network
from canter.algos.common.off_policy import as_sequences
from canter.algos.common.team import agent_networks, team_obs, team_steps
from canter.core.algorithm import Decision, Replayed
from canter.core.experience import Obs, Window
from canter.core.spec import Spec
from canter.maths.averages import agent_mean, agent_sum
from canter.maths.branches import as_inputs
from canter.maths.returns import Transition, n_step
from canter.nets.multi_agent.team import AgentNetworks
from canter.nets.sequence.history import (
    HistoryNetwork,
    Past,
    Present,
    RecurrentState,
    history_networks,
)

USUAL_SEQUENCE_LENGTH = 16

Noise = Float[Array, "*batch size"] | None  # of the last exploring step, if it is correlated


@dataclass(frozen=True)
class Feedforward:
    options: Any

    def actor(self, spec: Spec, outputs: int, key: PRNGKeyArray) -> Any:
        spec = actor_spec(spec, getattr(self.options, "critic_only", ()))
        return self.network("actor", spec, outputs, key, 0, widths=self.options.net_arch)

    def critics(
        self,
        spec: Spec,
        keys: Iterable[PRNGKeyArray],
        outputs: int = 1,
        action_inputs: int | None = None,
        name: str = "critic",
    ) -> Critics:
        options = self.options
        inputs = spec.action_size if action_inputs is None else action_inputs
        widths = options.net_arch if options.critic_arch is None else options.critic_arch
        layout = {"widths": widths, "layer_norm": options.layer_norm}
        return tuple(
            self.network(f"{name}{index}", spec, outputs, key, inputs, **layout)
            for index, key in enumerate(keys)
        )

    def cost_critics(self, spec: Spec, key: PRNGKeyArray) -> Critics:
        count = self.options.constraint.n_cost_critics
        keys = (jax.random.fold_in(key, 2**16 + index) for index in range(count))
        return self.critics(spec, keys, name="cost_critic")

    def network(
        self,
        name: str,
        spec: Spec,
        outputs: int,
        key: PRNGKeyArray,
        action_inputs: int,
        **layout: Any,
    ) -> Any:
        return new_network(
            self.options, spec.observation_space, outputs, key, action_inputs, **layout
        )

    def replay_request(self) -> Replayed:
        return self.options.replay_request(self.options.return_steps)

    def transitions(self, window: Window) -> Transition:
        return n_step(window, self.options.gamma)

    def priorities(self, td_errors: Array, window: Window) -> Float[Array, " batch"]:
        return td_errors

    def begin(self, model: Any, noise: Noise) -> Any:
        return noise

    def observe(self, memory: Any, obs: Obs) -> tuple[Obs, Noise]:
        """Return the observation as the networks read it, and the noise that the memory holds."""
        return obs, memory

    def decision(self, model: Any, obs: Obs, action: Array, noise: Noise) -> Decision:
        return Decision(action, noise)

    def reported_value(self, values: Array, obs: Obs) -> Float[Array, " batch"]:
        return values


class RecurrentMemory(NamedTuple):
    state: RecurrentState
    noise: Noise


class Recurrent(Feedforward):
    """A replayed sequence starts from the recurrent state that was stored with it."""

    def network(
        self,
        name: str,
        spec: Spec,
        outputs: int,
        key: PRNGKeyArray,
        action_inputs: int,
        **layout: Any,
    ) -> HistoryNetwork:
        (trunk_key, head_key), widths = jax.random.split(key), layout["widths"] or (64,)
        before, after = (layout | {"widths": w} for w in (widths[:1], widths[1:] or widths))
        options, previous_action = self.options, spec.mask_size + spec.action_size
        trunk = super().network(
            name, spec, widths[0], trunk_key, previous_action, memory=options.memory, **before
        )
        features = spaces.Box(0, 1, widths[:1])
        head = new_network(options, features, outputs, head_key, action_inputs, **after)
        return HistoryNetwork(trunk, head, name, spec.branches)

    def replay_request(self) -> Replayed:
        length = self.options.sequence_length or USUAL_SEQUENCE_LENGTH
        return as_sequences(self.options.replay_request(length))

    def transitions(self, window: Window) -> Transition:
        """Each step of each sequence becomes a transition, whose return stops with the sequence."""
        steps, (length, sequences) = window.steps, window.valid.shape
        flat = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), steps)
        ahead = (
            jnp.arange(length * sequences)
            + sequences * jnp.arange(self.options.return_steps)[:, None]
        )
        rows = jnp.minimum(ahead, length * sequences - 1)
        ended = flat.last[rows]
        valid = (rows == ahead) & (jnp.cumsum(ended, axis=0) == ended)
        # The rows stand for the successors, so that the fold says where each return bootstraps.
        signals = jax.tree.map(
            lambda x: x[rows], flat._replace(obs=None, next_obs=None, extras=None)
        )
        weight = jnp.tile(window.weight, length) * (1 if flat.obs.alive is None else flat.obs.alive)
        batch = n_step(Window(signals._replace(next_obs=rows), valid, weight), self.options.gamma)
        successor_of: Any = batch.next_obs
        next_mask = None if flat.next_obs.mask is None else flat.next_obs.mask[successor_of]
        return batch._replace(
            obs=flat.obs._replace(value=Past(steps)),
            next_obs=Obs(Past(steps, successor_of), next_mask),
        )

    def priorities(self, td_errors: Array, window: Window) -> Float[Array, " batch"]:
        return td_errors.reshape(window.valid.shape).mean(0)

    def begin(self, model: Any, noise: Noise) -> RecurrentMemory:
        cells: Any = {net.name: net.trunk.initial_state() for net in history_networks(model)}
        no_action = jnp.zeros(model.actor.trunk.action_inputs)
        return RecurrentMemory(RecurrentState(cells, no_action), noise)

    def observe(self, memory: RecurrentMemory, obs: Obs) -> tuple[Obs, Noise]:
        return obs._replace(value=Present(obs.value, memory.state)), memory.noise

    def decision(self, model: Any, obs: Obs, action: Array, noise: Noise) -> Decision:
        cells = {net.name: net.step(obs.value)[0] for net in history_networks(model)}
        state = RecurrentState(cells, as_inputs(model.actor.branches, action))
        return Decision(action, RecurrentMemory(state, noise), extras=obs.value.state)


class CentralCritics(Feedforward):
    """In a team, each actor sees its own observation, and its critics also the global state."""

    def network(
        self,
        name: str,
        spec: Spec,
        outputs: int,
        key: PRNGKeyArray,
        action_inputs: int,
        **layout: Any,
    ) -> AgentNetworks:
        sees_state = name != "actor"
        return agent_networks(
            self.options, spec, outputs, key, action_inputs, sees_state=sees_state, **layout
        )

    def transitions(self, window: Window) -> Transition:
        batch = super().transitions(window._replace(steps=team_steps(window.steps)))
        return batch._replace(weight=batch.weight[:, None] * jnp.asarray(batch.obs.alive))

    def priorities(self, td_errors: Array, window: Window) -> Float[Array, " batch"]:
        return agent_mean(td_errors, jnp.asarray(window.steps.obs.alive)[0])[..., 0]

    def begin(self, model: Any, noise: Noise) -> Noise:
        return None if noise is None else jnp.tile(noise, (model.actor.size, 1))

    def observe(self, memory: Noise, obs: Obs) -> tuple[Obs, Noise]:
        return team_obs(obs), memory

    def reported_value(self, values: Array, obs: Obs) -> Float[Array, " batch"]:
        return agent_sum(values, obs.alive)[..., 0] / values.shape[-1]
