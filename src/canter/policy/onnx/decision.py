"""One call of `Policy.act`, as a pure function of named arrays."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from canter.core.algorithm import bounds_map_of, critic_only_keys
from canter.core.experience import Obs
from canter.core.origins import is_blurred
from canter.core.spaces import leaves, pick
from canter.core.team import TeamSpec
from canter.envs.team_actions import AnyRule, TeamRule, action_map, bounds_rule
from canter.policy.batched import BatchedPolicy
from canter.policy.function import ActorState, acting_key, decide, with_global_state
from canter.policy.onnx.agents import AgentPorts
from canter.policy.onnx.graph import CENTRED
from canter.policy.onnx.result import Port

Named = dict[str, Any]


class DecisionFunction:
    """If `bounds_given`, inputs take the place of the policy's rule."""

    def __init__(self, policy: BatchedPolicy, *, bounds_given: bool):
        self.policy, spec = policy, policy.spec
        self.team = spec if isinstance(spec, TeamSpec) else None
        members: dict[Any, Any] = {None: spec} if self.team is None else self.team.members
        self.agents = [AgentPorts(own, agent, spec.masked) for agent, own in members.items()]
        rule = self.policy.rule
        ruled = rule.agents if isinstance(rule, TeamRule) else [None]
        self.given_bounds = [p for p in self.agents if bounds_given and p.agent in ruled]
        self.origins = {
            agent_ports.name("obs", path): spec.origins[key]
            for index, agent_ports in enumerate(self.agents)
            for path, _ in leaves(agent_ports.spec.observation_space)
            if (key := ("value", *self._shared_path(index, path))) in spec.origins
        }
        self._state = policy.initial_state(1)
        # What it carries from step to step. An action need not depend on all of it.
        self.carried, self._structure = jax.tree.flatten(self._state._replace(is_first=None))  # type: ignore[arg-type]

    def inputs(self) -> dict[str, Port]:
        ports: dict[str, Port] = {}
        for index, agent_ports in enumerate(self.agents):
            ports |= agent_ports.inputs(with_bounds=agent_ports in self.given_bounds)
            for path, leaf in leaves(agent_ports.spec.observation_space):
                name, seen = agent_ports.name("obs", path), self.statistics(index, path)
                if name in self.origins and seen and is_blurred(*seen):
                    ports[name] = Port(leaf.shape, leaf.dtype.name)
        if self.team is not None:
            ports["alive"] = Port(self.team.agent_axis, "bool")
        sums = {"reward": self._state.episode_return, "cost": self._state.episode_cost}
        ports |= {name: Port((), "float32") for name, total in sums.items() if total is not None}
        unseen = self.for_critics()
        return dict(sorted(ports.items(), key=lambda pair: pair[0] in unseen))

    def statistics(self, index: int, path: tuple) -> tuple[Any, Any] | None:
        """Return the mean and deviation of a part of an agent's observation, if training kept
        them.
        """
        shared = self._shared_path(index, path)
        moments = pick(self.policy.weights.normalizer.obs, shared)
        if moments is None:
            return None
        row = ... if shared == path else index
        origin = self.policy.spec.origins.get(("value", *shared), 0)
        return np.asarray(moments.mean, float)[row] + origin, np.sqrt(moments.variance)[row]

    def _shared_path(self, index: int, path: tuple) -> tuple:
        kinds = None if self.team is None else self.team.kinds
        return path if kinds is None else (kinds[index], *path)

    def outputs(self) -> dict[str, Port]:
        return {
            name: port
            for agent_ports in self.agents
            for name, port in agent_ports.outputs().items()
        }

    def for_critics(self) -> set[str]:
        keys, agent_ports = critic_only_keys(self.policy.algo), self.agents[0]
        paths = (path for path, _ in leaves(agent_ports.spec.observation_space))
        return {agent_ports.name("obs", path) for path in paths if path and path[0] in keys}

    def rule(self, given: Named) -> AnyRule | None:
        """Its bounds are those that `given` holds when it is called."""
        if not self.given_bounds:
            return self.policy.rule

        def of(agent_ports: AgentPorts) -> Any:
            return lambda obs: tuple(
                given[agent_ports.name(side)][None] for side in ("lower", "upper")
            )

        rules = {agent_ports.agent: of(agent_ports) for agent_ports in self.given_bounds}
        return bounds_rule(rules[None] if self.team is None else rules, self.policy.spec)

    def __call__(self, given: Named, carried: list[Any], is_first: Any) -> tuple[Named, list[Any]]:
        algo, spec = self.policy.algo, self.policy.spec
        obs = with_global_state(spec, spec.restricted(self._shown(given)), (1,))
        if (rule := self.rule(given)) is not None:
            obs = obs._replace(bounds=rule.traced(obs))
        centred = {name: given[CENTRED + name] for name in self.origins}
        obs = obs._replace(value=self._shown(given | centred).value)
        state: ActorState = jax.tree.unflatten(self._structure, carried)._replace(
            is_first=jnp.reshape(is_first, 1)
        )
        told = (jnp.where(state.is_first, 0, given.get(name, 0.0)) for name in ("reward", "cost"))
        state, weights = state.accumulate(*told), jax.tree.map(jnp.asarray, self.policy.weights)
        key = acting_key(np.zeros(2, np.uint32), 0)
        decision = decide(algo, weights, state, jax.tree.map(jnp.asarray, obs), key, explore=False)
        executed = action_map(spec, bounds_map_of(algo)).to_env(decision.action, obs.bounds)
        actions: Named = {}
        for agent_ports, own in zip(
            self.agents, executed if self.team else [executed], strict=True
        ):
            actions |= agent_ports.actions(own)
        return actions, jax.tree.leaves(state._replace(memory=decision.memory, is_first=None))  # type: ignore[arg-type]

    def _shown(self, given: Named) -> Obs:
        own = [agent_ports.observation(given) for agent_ports in self.agents]
        masks = [agent_ports.mask(given) for agent_ports in self.agents]
        if (team := self.team) is None:
            return Obs(own[0], None if masks[0] is None else masks[0][None])
        alive = jnp.asarray(given["alive"])[None]
        legal = jnp.asarray(team.slots[:, : team.mask_size])
        for index, mask in enumerate(masks):
            if mask is not None:
                legal = legal.at[index, team.mask_columns[index]].set(mask | ~alive[0, index])
        value = team.shared_observations(own, alive)
        return Obs(value, legal[None] if team.masked else None, alive=alive)
